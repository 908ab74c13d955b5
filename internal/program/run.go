package program

import (
	"errors"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// ErrNoValue is the cause of a failed run when an input has no value.
var ErrNoValue = errors.New("the input has no value: give it one with gorgonia.Let")

// Run computes every node. If it fails, only the inputs have values, and ops
// with a state are as they were.
func (p *Program) Run() error {
	if p.own == nil {
		p.own = alignedBytes(p.ownSize)
	}
	var a *arena
	if p.scratchSize > 0 {
		a = p.borrow()
		p.scratch = a.bytes
	}
	var at progress
	err := p.run(&at)
	if err != nil {
		err = blame(at.node, err)
		p.abandon(at.steps)
	}
	f := &p.Frame
	clear(f.In[:cap(f.In)])
	clear(f.Out[:cap(f.Out)])
	clear(f.Grads[:cap(f.Grads)])
	f.Saved, f.Result, p.scratch = nil, nil, nil
	if a != nil {
		a.giveBack()
	}
	return err
}

// progress is how far a run has come.
type progress struct {
	node  *gorgonia.Node
	steps int // that have finished
}

func (p *Program) run(at *progress) (err error) {
	defer graph.Recover(&err)
	for _, s := range p.inputs {
		at.node = s.node
		if err := p.load(s); err != nil {
			return err
		}
	}
	for _, st := range p.steps {
		at.node = st.node
		if err := st.run(p, st); err != nil {
			return err
		}
		at.steps++
		for _, s := range st.done {
			s.forget()
		}
	}
	return p.publish(at)
}

func (p *Program) abandon(finished int) {
	for _, st := range slices.Backward(p.steps[:finished]) {
		if st.native != nil && st.native.Undo != nil {
			st.native.Undo()
		}
	}
	for _, s := range p.slots {
		if s.forget(); s.node.Op() != nil {
			*introspect.Binding(s.node) = nil
		}
	}
	p.unpairGradients()
}

// Release lets go of the memory that the nodes' values do not need.
func (p *Program) Release() {
	p.arena = nil
	p.unpairGradients()
}

func (s *slot) forget() { s.data, s.value, s.misfit = dense.Numbers{}, nil, nil }

// load fills the slot of an input or a constant.
func (p *Program) load(s *slot) (err error) {
	v := s.node.Value()
	t, isDense := v.(*tensor.Dense)
	switch {
	case v == nil || isDense && t == nil:
		return ErrNoValue
	case isOpaque(v):
		s.adopt(v, nil)
		return nil
	}
	if s.data, err = graph.Elements(v, s.shape); err != nil {
		return err
	}
	if dense.Overlap(s.data.Bytes(), p.own) {
		// A result has been fed back, and this run is about to overwrite it.
		v = like(v, slices.Clone(s.data.Bytes()))
		if err := gorgonia.UnsafeLet(s.node, v); err != nil {
			return err
		}
		return p.load(s)
	}
	if s.value = nil; !isDense || len(s.shape) == 0 || s.data.Kind() != s.dtype.Kind() {
		s.value = v
	}
	return nil
}

// bytes returns the storage of a buffer, which may be nil, during a run.
func (p *Program) bytes(b *buffer) []byte {
	switch {
	case b == nil:
		return nil
	case b.kept:
		return p.own[b.offset : b.offset+b.size : b.offset+b.size]
	}
	return p.scratch[b.offset : b.offset+b.size : b.offset+b.size]
}

// output makes a slot hold its planned buffer, and returns that.
func (p *Program) output(s *slot) []byte {
	raw := p.bytes(s.buffer)
	s.data, s.value, s.misfit = dense.NumbersOver(s.dtype, raw), nil, nil
	return raw
}

func runNative(p *Program, st *step) error {
	f := &p.Frame
	f.In, f.Out = f.In[:0], f.Out[:0]
	for _, s := range st.in {
		if s.misfit != nil {
			return blame(s.node, s.misfit)
		}
		f.In = append(f.In, s.data)
	}
	for _, s := range st.out {
		var raw []byte
		if s != nil {
			raw = p.output(s)
		}
		f.Out = append(f.Out, raw)
	}
	if f.Saved, f.Result = p.bytes(st.saved), nil; st.result != nil {
		f.Result = st.result.data.Bytes()
	}
	if f.Grads = f.Grads[:0]; st.gradient != nil {
		clear(pool.Resize(&f.Grads, len(st.in)))
		for result, s := range st.gradient.out {
			if s != nil {
				f.Grads[st.gradient.native.Of[result]] = p.bytes(s.buffer)
			}
		}
	}
	if f.Add = st.adds; f.Add {
		p.pass(st, f.In[len(f.In)-1].Bytes())
	}
	return st.native.Run(f)
}

func runLiteral(p *Program, st *step) error {
	p.pass(st, st.native.Literal)
	return nil
}

// pass makes raw the step's result, as a copy if it has a buffer of its own.
func (p *Program) pass(st *step, raw []byte) {
	if s := st.out[0]; !st.planned {
		s.data = dense.NumbersOver(s.dtype, raw)
	} else if out := p.output(s); &out[0] != &raw[0] {
		copy(out, raw)
	}
}
