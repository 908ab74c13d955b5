package graph

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A Step is an op of this module as a machine that plans its own buffers sees
// it. Sizes count bytes.
type Step struct {
	// Results has the size of each result. Gorgonia knows only one for a node, so
	// a step with several has a node for each that is a Part of it.
	Results []int
	// Overwrites is the operand whose storage the first result may take, or -1.
	Overwrites int

	// Adds says that the step heeds Frame.Add, and Recompute that it may be run twice.
	Adds, Recompute bool

	// These say what a gradient would like of this step's Frame.
	Saved                   int
	ReadsResult, GradsEarly bool
	// Of lists the inputs of another step whose gradients the results are.
	Of []int
	// GradientOf, if not nil, is the step whose operands start this one's.
	GradientOf *Step
	// Undo, if not nil, takes back a run.
	Undo func()

	// These two kinds are not run. A Literal is the value itself. A Part, unless
	// it is -1, is the result with that index of the only operand.
	Literal []byte
	Part    int

	pkg     string
	inputs  []Input
	compute func(*Frame) error
}

// A Frame is what a step runs on. One serves for many steps in turn.
type Frame struct {
	In            []dense.Numbers // as many as the operands' nodes declare
	Out           [][]byte        // nil for a result that is not wanted
	Saved, Result []byte          // see Args
	Grads         [][]byte        // see Args.Grad
	Add           bool            // to what the first result's storage holds

	BFloat16   bool
	Evaluating bool // Gorgonia's evaluation mode
	Repeatable bool // every run makes the same draws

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
		if in := &s.inputs[i]; in.role == data && f.In[i].Kind() != in.Dtype.Kind() {
			return fmt.Errorf("%s has dtype %v, must be %v", in.Name, f.In[i].Kind(), in.Dtype)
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
