package program

import (
	"errors"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// ErrNoValue is the cause of a failed run when an input has no value.
var ErrNoValue = errors.New("the input has no value: give it one with gorgonia.Let")

// Run computes every node. If it fails, only the inputs have values, and the state of
// ops, such as a KV cache, is as it was before.
func (p *Program) Run() error {
	if p.slicesMoved() {
		if err := p.recompile(); err != nil {
			p.rollBack(0)
			return err
		}
	}
	if store := p.options.Gradients; store != nil {
		if err := store.acquire(p); err != nil {
			return err
		}
		defer store.release()
	}
	if p.memory[ownRegion] == nil {
		p.memory[ownRegion] = alignedBytes(p.sizes[ownRegion])
	}
	if p.sizes[scratchRegion] > 0 {
		a := p.borrow()
		defer a.giveBack()
		p.memory[scratchRegion] = a.bytes
	}
	var at progress
	err := p.run(&at)
	if err != nil {
		err = introspect.Blame(at.node, err)
		p.rollBack(at.steps)
	}
	// Drop every pointer into the scratch, so that only the program that allocated it keeps
	// it alive.
	f := &p.frame
	clear(f.In[:cap(f.In)])
	clear(f.Out[:cap(f.Out)])
	clear(f.Grads[:cap(f.Grads)])
	f.Saved, f.Result, p.memory[scratchRegion] = nil, nil, nil
	return err
}

// progress is how far a run has come.
type progress struct {
	node  *gorgonia.Node
	steps int // how many have finished
}

func (p *Program) run(at *progress) (err error) {
	defer graph.Recover(&err)
	p.drawMasks()
	for _, s := range p.inputs {
		at.node = s.node
		if err := p.load(s); err != nil {
			return err
		}
	}
	if err := p.watch(at, p.inputs); err != nil {
		return err
	}
	for _, st := range p.steps {
		at.node = st.node
		if err := st.run(p, st); err != nil {
			return err
		}
		at.steps++
		if err := p.watch(at, st.out); err != nil {
			return err
		}
		for _, s := range st.lastUsed {
			s.forget()
		}
	}
	return p.bindOutputs(at)
}

// rollBack undoes a run that failed after the given number of steps.
func (p *Program) rollBack(finished int) {
	for _, st := range slices.Backward(p.steps[:finished]) {
		if st.kernel != nil && st.kernel.Undo != nil {
			st.kernel.Undo()
		}
	}
	for _, s := range p.slots {
		s.forget()
	}
	for _, out := range p.outputs {
		*introspect.Binding(out.node) = nil
	}
	p.unbindIntermediates()
	p.detachGradients()
}

// Release frees the memory that the nodes' values do not need.
func (p *Program) Release() {
	p.arena = nil
	p.detachGradients()
}

// load fills the slot of an input or a constant.
func (p *Program) load(s *slot) (err error) {
	v, shape := s.node.Value(), s.declared
	t, isDense := v.(*tensor.Dense)
	switch {
	case v == nil || isDense && t == nil:
		return ErrNoValue
	case isOpaque(v):
		s.adopt(v, nil)
		return nil
	}
	if s.data, err = graph.Elements(v, shape); err != nil {
		return err
	}
	if isStoredIn(v, p.memory[ownRegion]) || isStoredIn(v, p.memory[gradientRegion]) {
		// A result has been fed back, and this run is about to overwrite it.
		if err := gorgonia.UnsafeLet(s.node, valueLike(v, slices.Clone(s.data.Bytes()))); err != nil {
			return err
		}
		return p.load(s)
	}
	if s.value, s.mismatch = nil, nil; !isDense || len(shape) == 0 || !s.data.Is(s.dtype) {
		s.value = v
	}
	return nil
}

// bytes returns the memory of a buffer, which may be nil, during a run.
func (p *Program) bytes(b *buffer) []byte {
	if b == nil {
		return nil
	}
	return p.memory[b.region][b.offset : b.offset+b.size : b.offset+b.size]
}

// storage points the data of a planned slot at its buffer, and returns the buffer's
// memory for a step to fill.
func (p *Program) storage(s *slot) []byte {
	raw := p.bytes(s.buffer)
	s.data, s.value, s.mismatch = s.empty.Over(raw), nil, nil
	return raw
}
