package introspect

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// A ModelessOp is told on each run whether it is training, as this module's ops
// are, so [SetTraining] leaves it alone.
type ModelessOp interface{ TakesModeFromRun() }

// SetTraining puts the ops that hold a mode into training or evaluation mode.
// Unlike Gorgonia's machines, it keeps the running statistics of a BatchNorm.
func SetTraining(nodes gorgonia.Nodes, training bool) error {
	for _, n := range nodes {
		op, hasMode := n.Op().(gorgonia.TrainModeOp)
		if _, modeless := op.(ModelessOp); !hasMode || modeless {
			continue
		}
		restore := func() {}
		// A new BatchNorm has variances of 0, which its first SetTraining makes 1.
		if stats := statistics(n); stats != nil && slices.Max(stats[1].Raw) > 0 {
			restore = SaveState(gorgonia.Nodes{n})
		}
		if err := op.SetTraining(training); err != nil {
			return fmt.Errorf("node %s: %w", n.Name(), err)
		}
		restore()
	}
	return nil
}

// SaveState returns a function that undoes what runs and gorgonia.Grad change in the
// ops of the nodes: the running statistics of a BatchNorm, and whether a SoftMax gives
// logarithms.
func SaveState(nodes gorgonia.Nodes) (restore func()) {
	saved, flags := map[*tensor.Dense][]byte{}, map[*bool]bool{}
	for _, n := range nodes {
		if typeName(n.Op()) == "softmaxOp" {
			if isLog := get[bool](fieldsOf(n.Op()), "isLog"); isLog.CanAddr() {
				flags[(*bool)(isLog.Addr().UnsafePointer())] = isLog.Bool()
			}
		}
		for _, t := range statistics(n) {
			saved[t] = slices.Clone(t.Raw)
		}
	}
	return func() {
		for t, raw := range saved {
			copy(t.Raw, raw)
		}
		for flag, value := range flags {
			*flag = value
		}
	}
}

// statistics returns the running mean and variance of a BatchNorm or of its
// gradient, which shares them. For another node it returns nil.
func statistics(n *gorgonia.Node) []*tensor.Dense {
	op, ok := n.Op().(interface {
		Stats() (mean, variance tensor.Tensor)
	})
	if !ok {
		return nil
	}
	mean, variance := op.Stats()
	m, _ := mean.(*tensor.Dense)
	v, _ := variance.(*tensor.Dense)
	if m == nil || v == nil {
		return nil
	}
	return []*tensor.Dense{m, v}
}
