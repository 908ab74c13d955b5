package program

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// A kernelCall is what a step needs to run one of this module's ops.
type kernelCall struct {
	*graph.Step
	// saved is the state that a forward step saves for its backward step.
	saved *buffer
	// forwardResult is set in a backward step that reads the forward step's result.
	forwardResult *slot
	// backward is set in a forward step that already starts on the gradients.
	backward *step
}

// addKernel compiles a node that package graph made.
func (c *compiler) addKernel(k *graph.Step, d *introspect.Description, in []operand) operand {
	n := dense.Len(d.Shape)
	switch {
	case k.Literal != nil:
		return c.constant(k.Literal)
	case k.Part >= 0: // one result of a step that has several
		source, _ := graph.StepOf(in[0].node) // it has been compiled
		s := c.newSlot(n)
		s.planned, c.stepOf[source].out[k.Part] = true, s
		return whole(s)
	}

	st := &step{in: c.allContiguous(in...), run: runKernel, canAdd: k.Adds, kernel: &kernelCall{Step: k}}
	st.canOverwrite = func(result, operand int) bool { return result == 0 && operand == k.Overwrites }
	result := c.addStep(st, n)
	if len(k.Results) > 1 {
		result.planned, st.out = false, make([]*slot, len(k.Results))
	}
	c.stepOf[k] = st
	if forward := c.stepOf[k.GradientOf]; forward != nil && slices.EqualFunc(forward.in, st.in[:len(forward.in)], sameElements) {
		pairWithForward(st, forward)
	}
	return result
}

func sameElements(a, b operand) bool { return a.slot == b.slot && a.view.Equal(b.view) }

// pairWithForward connects a backward step to its forward step's result and saved state.
func pairWithForward(backward, forward *step) {
	f, b := forward.kernel, backward.kernel
	if f.ReadsResult {
		b.forwardResult = forward.out[0]
	}
	if f.backward != nil { // another backward step has taken the saved state
		return
	}
	if f.saved == nil && f.Saved > 0 {
		f.saved = &buffer{size: f.Saved}
	}
	b.saved = f.saved
	if f.GradsEarly {
		f.backward = backward
	}
}

func runKernel(p *Program, st *step) error {
	k, f := st.kernel, &p.frame
	f.In, f.Out, f.Grads = f.In[:0], f.Out[:0], f.Grads[:0]
	for i := range st.in {
		data, err := st.in[i].numbers()
		if err != nil {
			return err
		}
		f.In = append(f.In, data)
	}
	for _, s := range st.out {
		var raw []byte
		if s != nil {
			raw = p.storage(s)
		}
		f.Out = append(f.Out, raw)
	}
	f.Saved, f.Result, f.Add = p.bytes(k.saved), nil, st.startSum(f.Out[0])
	if k.forwardResult != nil {
		f.Result = k.forwardResult.data.Bytes()
	}
	if k.backward != nil {
		clear(pool.Resize(&f.Grads, len(st.in)))
		for result, s := range k.backward.out {
			if s != nil {
				f.Grads[k.backward.kernel.Of[result]] = p.bytes(s.buffer)
			}
		}
	}
	return k.Run(f)
}
