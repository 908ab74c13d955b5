package program

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// ErrNaN is the cause of a failed run when Options.WatchNaN finds a NaN.
var ErrNaN = errors.New("its value holds a NaN")

// watch returns ErrNaN if Options.WatchNaN is set and one of the slots holds a NaN.
func (p *Program) watch(at *progress, slots []*slot) error {
	if !p.options.WatchNaN {
		return nil
	}
	return p.findNaN(at, slots) // apart, so that this function is inlined
}

func (p *Program) findNaN(at *progress, slots []*slot) error {
	for _, s := range slots {
		if s != nil && (s.data.Is(tensor.Float32) && hasNaN[float32](p, s) || s.data.Is(tensor.Float64) && hasNaN[float64](p, s)) {
			at.node = s.node
			return fmt.Errorf("%w%s", ErrNaN, p.context(s.node))
		}
	}
	return nil
}

// context describes a computed node for an error. Users seldom name such nodes, so the
// name alone would not help them find it.
func (p *Program) context(n *gorgonia.Node) string {
	var names []string
	for _, operand := range introspect.Operands(n) {
		names = append(names, operand.Name())
	}
	if names == nil {
		return ""
	}
	text := fmt.Sprintf(": it has shape %v and is computed from %s", []int(n.Shape()), strings.Join(names, " and "))
	if i := slices.IndexFunc(p.nodes, func(of *gorgonia.Node) bool { return of.Deriv() == n }); i >= 0 {
		text += ", as the gradient of " + p.nodes[i].Name()
	}
	return text
}

func hasNaN[T elem.Float](p *Program, s *slot) bool {
	if s.data.Len() == 0 {
		return false
	}
	largest := elem.Cast[T](p.largest[:])[:1] // which is NaN if any element is
	vecmath.MaxRows(largest, elem.Cast[T](s.data.Bytes()))
	return math.IsNaN(float64(largest[0]))
}
