package introspect

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// A ModelessOp is told on each run whether it is training, as this module's ops
// are, so [Modes] leaves it alone.
type ModelessOp interface{ TakesModeFromRun() }

// Modes puts the ops that hold a mode into the mode of one machine, although other
// machines share them. Unlike Gorgonia's machines, it keeps the running statistics
// of a BatchNorm.
//
// A machine in evaluation mode switches a BatchNorm only while it runs. One in training
// mode switches it once, so that the user can still call the op's own SetTraining.
type Modes struct {
	training   bool
	userOps    gorgonia.Nodes
	batchNorms []*bool // the ops' own flags, if not training
	saved      []bool  // those flags before the run
}

// NewModes returns the modes of a new machine for the nodes.
func NewModes(nodes gorgonia.Nodes, training bool) (*Modes, error) {
	m := &Modes{training: training}
	for _, n := range nodes {
		switch op := n.Op().(type) {
		case ModelessOp:
		case *gorgonia.BatchNormOp:
			if err := m.addBatchNorm(op, statistics(n)); err != nil {
				return nil, Blame(n, err)
			}
		case gorgonia.TrainModeOp:
			if typeName(n.Op()) == "" { // Gorgonia's others are Dropout, which this module computes, and gradients
				m.userOps = append(m.userOps, n)
			}
		}
	}
	m.saved = make([]bool, len(m.batchNorms))
	return m, nil
}

func (m *Modes) addBatchNorm(op *gorgonia.BatchNormOp, stats []*tensor.Dense) error {
	fields := fieldsOf(op)
	flag := get[bool](fields, "training")
	if fields.err != nil {
		return fields.err
	}
	if training := (*bool)(flag.Addr().UnsafePointer()); m.training {
		*training = true
	} else {
		m.batchNorms = append(m.batchNorms, training)
	}
	if slices.ContainsFunc(stats, func(t *tensor.Dense) bool { return slices.Max(t.Raw) > 0 }) {
		return nil
	}
	return op.Reset() // a new op has variances of 0, and this makes them 1
}

// During calls run with the ops in the machine's mode. It allocates nothing.
func (m *Modes) During(run func() error) error {
	for _, n := range m.userOps {
		if err := n.Op().(gorgonia.TrainModeOp).SetTraining(m.training); err != nil {
			return Blame(n, err)
		}
	}
	for i, training := range m.batchNorms {
		m.saved[i], *training = *training, false
	}
	err := run()
	for i, training := range slices.Backward(m.batchNorms) { // nodes may share an op
		*training = m.saved[i]
	}
	return err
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
