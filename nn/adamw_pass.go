package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// solverPieceBytes is the size of a thread's unit of work. It is fixed, so that
// the norm is summed in the same order on any number of threads.
const solverPieceBytes = 128 << 10

// A slotGradient is one gradient of a weight.
type slotGradient struct {
	*solverSlot
	raw    []byte         // row-major
	source *gorgonia.Node // nil if it is not a node's
	dual   gorgonia.Value // its holder, if the next run would add to it
}

// A solverPass runs through gradients in pieces, on every thread. It keeps its
// lists from step to step.
type solverPass struct {
	gradients, sums []slotGradient
	pieces          []solverPiece
	phase           solverPhase
	step            vecmath.AdamStep
}

type solverPiece struct {
	*slotGradient
	from, to int // bytes
	squares  float64
}

type solverPhase int

const (
	sumSquares solverPhase = iota
	addToSum
	updateWeight
)

// add lists the gradient of item. Errors continue "the gradient".
func (p *solverPass) add(s *solverSlot, item gorgonia.ValueGrad) error {
	v, err := item.Grad()
	if err != nil || v == nil {
		return errors.New("is missing: call gorgonia.Grad, and run the graph before the step")
	}
	// Only the size is checked, because Reshape leaves a LispMachine's gradients in the wrong shape.
	raw, err := bytesOfValue(v)
	if err != nil {
		return err
	}
	if v.Dtype() != s.dtype || len(raw) != len(s.mean) {
		return fmt.Errorf("is %v of shape %v, must be %v of shape %v", v.Dtype(), v.Shape(), s.dtype, s.shape)
	}
	g := slotGradient{solverSlot: s, raw: raw, dual: v}
	// The value of a gradient's own node is overwritten by each run, and may be
	// a constant or another weight's gradient too.
	if g.source, _ = item.(*gorgonia.Node); g.source != nil && g.source.Deriv() != nil && g.source.Deriv().Value() == v {
		g.dual = nil
	}
	p.gradients = append(p.gradients, g)
	return nil
}

func (p *solverPass) has(node *gorgonia.Node) bool {
	return slices.ContainsFunc(p.gradients, func(g slotGradient) bool { return g.source == node })
}

// release lets go of the machine's memory.
func (p *solverPass) release() {
	clear(p.gradients)
	p.gradients = p.gradients[:0]
}

func (p *solverPass) clearGradients() {
	for _, g := range p.gradients {
		if g.dual != nil {
			clear(g.raw)
			writeBack(g.dual, g.raw)
		}
	}
}

// norm returns the norm of all the gradients together.
func (p *solverPass) norm(gradients []slotGradient) (float64, error) {
	p.run(sumSquares, gradients)
	var total float64
	for _, piece := range p.pieces {
		if total += piece.squares; !(total <= math.MaxFloat64) {
			index := slices.IndexFunc(gradients, func(g slotGradient) bool { return g.solverSlot == piece.solverSlot })
			return 0, fmt.Errorf("the gradient of weight %s %w", describeWeight(piece.name, index), ErrNotFinite)
		}
	}
	return math.Sqrt(total), nil
}

// accumulate adds each gradient to its slot's sum, in turn, since several may
// have one slot.
func (p *solverPass) accumulate() {
	for i, g := range p.gradients {
		if len(g.sum) == 0 {
			g.sum = append(g.sum, g.raw...)
		} else {
			p.run(addToSum, p.gradients[i:i+1])
		}
	}
}

// totals accumulates the gradients, and returns every sum that is waiting.
func (p *solverPass) totals(slots []*solverSlot) ([]slotGradient, error) {
	for _, s := range slots {
		if len(s.sum) > 0 && s.value == nil {
			return nil, fmt.Errorf("weight %q has a restored sum of gradients, must be in a step before the next update", s.name)
		}
	}
	p.accumulate()
	p.sums = p.sums[:0]
	for _, s := range slots {
		if len(s.sum) > 0 {
			p.sums = append(p.sums, slotGradient{solverSlot: s, raw: s.sum})
		}
	}
	return p.sums, nil
}

// update takes a step down the gradients, each times scale.
func (a *AdamW) update(gradients []slotGradient, scale float64) {
	a.pass.step = vecmath.AdamStep{
		Rate: a.rate, Beta1: a.beta1, Beta2: a.beta2, Epsilon: a.epsilon, Decay: a.decay, GradScale: scale,
	}
	for _, g := range gradients {
		g.steps++
	}
	a.pass.run(updateWeight, gradients)
	for _, g := range gradients {
		writeBack(g.value, g.weight)
	}
}

func (p *solverPass) run(phase solverPhase, gradients []slotGradient) {
	const bytesPerNanosecond = 16
	p.phase, p.pieces = phase, p.pieces[:0]
	size := 0
	for i, g := range gradients {
		for from := 0; from < len(g.raw); from += solverPieceBytes {
			p.pieces = append(p.pieces, solverPiece{&gradients[i], from, min(from+solverPieceBytes, len(g.raw)), 0})
		}
		size += len(g.raw)
	}
	parallel.Do(p, len(p.pieces), time.Duration(size/bytesPerNanosecond))
}

// Run does the current phase on one piece.
func (p *solverPass) Run(item int) {
	if piece := &p.pieces[item]; piece.dtype == tensor.Float32 {
		runSolverPiece[float32](p, piece)
	} else {
		runSolverPiece[float64](p, piece)
	}
}

func runSolverPiece[T dense.Float](p *solverPass, piece *solverPiece) {
	of := func(raw []byte) []T { return dense.Cast[T](raw[piece.from:piece.to]) }
	switch p.phase {
	case sumSquares:
		piece.squares = vecmath.SumSquares(of(piece.raw))
	case addToSum:
		vecmath.Add(of(piece.sum), of(piece.sum), of(piece.raw))
	case updateWeight:
		step := p.step
		if step.Step = piece.steps; piece.exempt {
			step.Decay = 0
		}
		vecmath.AdamW(of(piece.weight), of(piece.mean), of(piece.variance), of(piece.raw), step)
	}
}

// bytesOfValue returns the elements of v in row-major order: its own storage,
// or a copy if it is laid out otherwise.
func bytesOfValue(v gorgonia.Value) ([]byte, error) {
	var shape []int
	if t, ok := v.(*tensor.Dense); ok && t != nil {
		shape = t.Shape()
	}
	elements, err := graph.Elements(v, shape)
	if err != nil {
		return nil, err
	}
	return elements.Bytes(), nil
}

// writeBack stores the changed result of bytesOfValue in a value of floats, if
// it was a copy. The value has passed every check already.
func writeBack(v gorgonia.Value, raw []byte) {
	t, ok := v.(*tensor.Dense)
	switch {
	case !ok || dense.Address(raw) == dense.Address(t.Raw):
	case t.Dtype() == tensor.Float32:
		_ = dense.Store(t, dense.Cast[float32](raw))
	default:
		_ = dense.Store(t, dense.Cast[float64](raw))
	}
}
