package graph

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A Step tells package program how to run one of this module's ops, and how to plan its
// memory. Sizes are in bytes.
type Step struct {
	// Results has the size of each result. A Gorgonia node has only one result, so a
	// step with several gets an extra node for each of them: see Part.
	Results []int
	// Overwrites is the operand whose storage the first result may take, or -1.
	Overwrites int
	// Adds says that the step honours Frame.Add.
	Adds bool

	// These are the hints of the same names in a Spec.
	Saved                              int
	Recompute, ReadsResult, GradsEarly bool

	// Of is set if the step computes gradients. Result i is then the gradient of
	// input Of[i] of the forward step.
	Of []int
	// GradientOf is that forward step. This step then takes the same operands, followed by
	// dy. It is nil for a transposed kernel, which takes dy in place of the first operand.
	GradientOf *Step
	// Undo is set for a Stateful kernel, and reverses its last run.
	Undo func()

	// Literal, if it is not nil, is the constant value of the step, which is then not run.
	Literal []byte
	// Part, unless it is -1, says that the step only selects one result of its operand,
	// which is a step with several. Part is the index of that result. Such a step is not
	// run either.
	Part int

	pkg     string
	inputs  []Input
	compute func(*Frame) error
}

// A Frame holds the arguments of a step. A machine reuses one for all its steps.
type Frame struct {
	In            []dense.Numbers // each has as many elements as its node declares
	Out           [][]byte        // nil for a result that is not wanted
	Saved, Result []byte          // see Args
	Grads         [][]byte        // see Args.Grad
	Add           bool            // see Args

	BFloat16   bool
	Evaluating bool // Gorgonia's evaluation mode
	Repeatable bool // every run uses the same random numbers

	grads32 [][]float32
	grads64 [][]float64
}

// StepOf returns the step of a node that this module made, and otherwise nil.
func StepOf(n *gorgonia.Node) (*Step, error) {
	o, ok := n.Op().(*op)
	if !ok {
		return nil, nil
	}
	if o.Undo != nil && o.node != n {
		return nil, o.errCloned()
	}
	return &o.Step, nil
}

// Run computes the results. A panic, as from a user's scaling, becomes an error.
func (s *Step) Run(f *Frame) error {
	if err := s.run(f); err != nil {
		return fmt.Errorf("%s: %w", s.pkg, err)
	}
	return nil
}

func (s *Step) run(f *Frame) (err error) {
	defer Recover(&err)
	for i := range s.inputs {
		if in := &s.inputs[i]; in.role == data && !f.In[i].Is(in.Dtype) {
			return fmt.Errorf("%s has dtype %s, must be %v", in.Name, f.In[i].TypeName(), in.Dtype)
		}
	}
	return s.compute(f)
}

// Recover turns a panic into an error, when deferred. If the panic's value is
// an error, the new one wraps it.
func Recover(err *error) {
	switch p := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("panic: %w", p)
	default:
		*err = fmt.Errorf("panic: %v", p)
	}
}
