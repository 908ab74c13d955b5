// Package gradcheck compares the gradients of a Gorgonia graph with central
// differences.
//
// [Check] weights the elements of y at random, which makes a scalar, and takes
// that scalar's gradient. It then perturbs the elements of each input. In a small
// graph it takes one element at a time. In a large graph it takes a block of elements
// at a time, along a random direction, so that it covers every element in few runs.
// If a block fails, it halves the block until one element is left.
//
// A mismatch counts only if it exceeds both the tolerance and the error of the
// differences, which Check estimates by trying several step sizes. So rounding errors,
// and points without a derivative such as Rectify's at 0, raise no false alarm. The
// price is that float32 can hide a fault that is smaller than the rounding error of
// y, so prefer float64.
package gradcheck

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/option"
)

// An Option changes a setting from its default.
type Option func(*settings)

type settings struct {
	seed      uint64
	tolerance *float64
}

// WithSeed chooses other random weights and directions. The default is 0.
func WithSeed(seed uint64) Option { return func(s *settings) { s.seed = seed } }

// WithTolerance sets the relative difference that is allowed, between 0 and 1.
// The default is 1e-6, or 2e-3 if anything that y depends on is float32.
func WithTolerance(relative float64) Option { return func(s *settings) { s.tolerance = &relative } }

// Check returns nil if the gradients of y with respect to the inputs in wrt are
// right at the inputs' present values. Otherwise its error names an input, an
// element, the gradient there and the central difference.
//
// The node y is float32 or float64, of any shape. Every input that it depends on
// must have a value. Check works on a copy, before or after gorgonia.Grad, and
// leaves the graph and its values as they were. Random nodes and dropout masks keep
// the same values throughout the check.
func Check(y *gorgonia.Node, wrt gorgonia.Nodes, opts ...Option) error {
	if err := check(y, wrt, opts); err != nil {
		return fmt.Errorf("gradcheck: %w", err)
	}
	return nil
}

func check(y *gorgonia.Node, wrt gorgonia.Nodes, opts []Option) (err error) {
	defer graph.Recover(&err) // Gorgonia panics on an op that has no gradient
	var s settings
	if err := option.Apply(&s, opts); err != nil {
		return err
	}
	if t := s.tolerance; t != nil && !(0 < *t && *t < 1) {
		return fmt.Errorf("tolerance is %v, must be between 0 and 1", *t)
	}
	if len(wrt) == 0 {
		return errors.New("wrt is empty, must have an input")
	}
	random := rand.New(rand.NewPCG(s.seed, 0))
	f, err := newFunction(y, wrt, random)
	if err != nil {
		return err
	}
	defer f.restore()
	if err := f.differentiate(); err != nil {
		return err
	}
	c := checker{f, precisionOf(f), random}
	if s.tolerance != nil {
		c.tolerance = *s.tolerance
	}
	for _, x := range f.inputs {
		if err := c.checkInput(x); err != nil {
			return err
		}
	}
	return nil
}

// A checker holds the state of one call of Check.
type checker struct {
	*function
	precision
	random *rand.Rand
}

const (
	// maxProbes bounds the number of blocks that are measured.
	maxProbes = 1024
	// maxWork bounds that number times the number of elements in the graph.
	maxWork = 1 << 27
)

func (c checker) checkInput(x *input) error {
	for i, g := range x.gradient {
		if !finite(g) {
			return c.mismatch(x, i)
		}
	}
	size := len(x.at)
	blocks := min(size, max(c.leastBlocks, min(maxProbes, maxWork/c.size)/len(c.inputs)))
	for i := range blocks {
		b := block{x, size * i / blocks, size * (i + 1) / blocks}
		if m, err := c.measure(b); err != nil {
			return err
		} else if m.excess <= 1 {
			continue
		}
		if err := c.locate(b); err != nil {
			return err
		}
	}
	return nil
}

// locate finds the worst element of a block that has failed once, and returns the
// error for it. It returns nil if the failure does not repeat.
func (c checker) locate(b block) error {
	worst, m := b, measurement{excess: math.Inf(1)}
	for worst.to-worst.from > 1 {
		middle := (worst.from + worst.to) / 2
		halves := [2]block{{b.input, worst.from, middle}, {b.input, middle, worst.to}}
		m.excess = -1
		for _, half := range halves {
			next, err := c.measure(half)
			if err != nil {
				return err
			}
			if next.excess > m.excess {
				worst, m = half, next
			}
			if m.excess > 2 {
				break
			}
		}
	}
	// Rounding can hide a fault in each single element, although the whole block shows it.
	for again := 0; m.excess <= 1 && again < 2; again++ {
		if whole, err := c.measure(b); err != nil || whole.excess <= 1 {
			return err
		}
	}
	return c.mismatch(b.input, worst.from)
}

func (c checker) mismatch(x *input, element int) error {
	m, err := c.measure(block{x, element, element + 1})
	if err != nil {
		return err
	}
	coordinates := make([]int, len(x.shape))
	for axis, rest := len(x.shape)-1, element; axis >= 0; axis-- {
		coordinates[axis], rest = rest%x.shape[axis], rest/x.shape[axis]
	}
	weighted := ""
	if len(c.weights) > 1 {
		weighted = ", for a weighted sum of y"
	}
	return fmt.Errorf("input %s, element %d at %v: the gradient is %.6g, but central differences give %.6g%s",
		x.name, element, coordinates, x.gradient[element], m.slope, weighted)
}
