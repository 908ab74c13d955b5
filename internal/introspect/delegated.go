package introspect

import (
	"errors"

	"gorgonia.org/gorgonia"
)

// This file has the rows of the ops that Gorgonia computes, where they need more
// than a call of Do.

func describeRandom(_ *node, d *Description) error {
	d.Random = true
	return nil
}

func describeYOLO(_ *node, d *Description) error {
	d.Overwrites = 0
	return nil
}

func describeSparsemax(n *node, _ *Description) error {
	if n.fields.int("axis") == 0 {
		return errors.New("scrambles its result on axis 0: Transpose the operand, and give no axis")
	}
	return nil
}

func describeCTCLossGrad(n *node, _ *Description) error {
	if get[gorgonia.Reduction](n.fields, "reduction").Uint() == uint64(gorgonia.ReductionMean) {
		return errors.New("has a wrong gradient with ReductionMean: use ReductionSum instead")
	}
	return nil
}
