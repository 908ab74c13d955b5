package nn

import (
	"fmt"
	"math"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// solverBlockBytes is how much of a gradient a thread takes at a time. It is
// fixed, so that the norm is summed in the same order on any number of threads.
const solverBlockBytes = 128 << 10

// A paramGradient is one gradient of a weight.
type paramGradient struct {
	*param
	raw   []byte // row-major
	index int    // in the caller's model, for errors
	// dual is the value that holds raw, if the machine's next run would add to it.
	dual gorgonia.Value
}

// A solverPass applies one operation to a list of gradients, on all threads.
type solverPass struct {
	op     solverOp
	factor float64          // for addToSum
	step   vecmath.AdamStep // for updateWeight
	blocks []solverBlock    // kept for the next pass
}

type solverBlock struct {
	*paramGradient
	from, to int     // bytes
	squares  float64 // the result of sumSquares
}

type solverOp int

const (
	sumSquares solverOp = iota
	addToSum
	updateWeight
)

// norm returns the norm of all the gradients together.
func (s *solverPass) norm(gradients []paramGradient) (float64, error) {
	s.run(sumSquares, gradients)
	var total float64
	for _, b := range s.blocks {
		if total += b.squares; !(total <= math.MaxFloat64) {
			return 0, fmt.Errorf("the gradient of weight %s %w", describeWeight(b.name, b.index), ErrNotFinite)
		}
	}
	return math.Sqrt(total), nil
}

func (s *solverPass) run(op solverOp, gradients []paramGradient) {
	const bytesPerNanosecond = 16
	s.op, s.blocks = op, s.blocks[:0]
	size := 0
	for i, g := range gradients {
		for from := 0; from < len(g.raw); from += solverBlockBytes {
			s.blocks = append(s.blocks, solverBlock{&gradients[i], from, min(from+solverBlockBytes, len(g.raw)), 0})
		}
		size += len(g.raw)
	}
	parallel.DoRanges(s, len(s.blocks), 1, time.Duration(size/bytesPerNanosecond))
}

// RunRange applies the operation to one block.
func (s *solverPass) RunRange(r parallel.Range) {
	if b := &s.blocks[r.Index]; b.dtype == tensor.Float32 {
		runSolverBlock[float32](s, b)
	} else {
		runSolverBlock[float64](s, b)
	}
}

func runSolverBlock[T elem.Float](s *solverPass, b *solverBlock) {
	part := func(raw []byte) []T { return elem.Cast[T](raw[b.from:b.to]) }
	switch grad := part(b.raw); {
	case s.op == sumSquares:
		b.squares = vecmath.SumSquares(grad)
	case s.op == addToSum && len(b.sum) == 0: // the first gradient; sum has the capacity
		vecmath.Scale(part(b.sum), grad, T(s.factor))
	case s.op == addToSum:
		scaled, loan := pool.Borrow[T](len(grad))
		vecmath.Scale(scaled, grad, T(s.factor))
		vecmath.Add(part(b.sum), part(b.sum), scaled)
		loan.Release()
	default:
		step := s.step
		step.Step, step.Rate = b.steps, step.Rate*b.rateFactor
		if b.noDecay {
			step.Decay = 0
		}
		vecmath.AdamW(part(b.weight), part(b.mean), part(b.variance), grad, step)
	}
}
