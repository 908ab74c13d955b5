package program

import (
	"errors"
	"sync/atomic"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A gradient is the gradient of an input.
//
// Node.Grad returns the value of the gradient's node, unless a gradient is attached
// to the input's own value. Solvers write to gradients, so an input gets an attached
// copy if that node is an input, a constant, or already another input's gradient.
type gradient struct {
	input  *gorgonia.Node
	output *output // the gradient's own node; nil if copy is set
	copy   *slot
	header gorgonia.Value // of the copy, while it is attached
}

// addGradients records that x is the gradient of each of the inputs. out is the output
// that holds x, or nil if x is itself an input or a constant.
func (c *compiler) addGradients(inputs gorgonia.Nodes, x operand, out *output) {
	region := ownRegion
	if c.options.Gradients != nil {
		region = gradientRegion
	}
	for i, input := range inputs {
		g := &gradient{input: input}
		if i == 0 && out != nil {
			g.output, out.slot.region = out, region
		} else {
			g.copy = c.copyOf(x).slot
			g.copy.region = region
		}
		c.gradients = append(c.gradients, g)
	}
}

// attach makes Node.Grad return the gradient.
func (g *gradient) attach() {
	v := g.input.Value()
	if g.copy == nil {
		*introspect.Binding(g.input) = v // without a gradient that another machine has attached
		return
	}
	raw := g.copy.data.Bytes()
	if attached, _ := g.input.Grad(); attached != g.header || !isHeaderOf(attached, v.Shape(), raw) {
		g.header = valueLike(v, raw)
		gorgonia.WithGrad(g.header)(g.input)
	}
}

func (p *Program) detachGradients() {
	for _, g := range p.gradients {
		if attached, _ := g.input.Grad(); g.header != nil && attached == g.header {
			*introspect.Binding(g.input) = g.input.Value()
		}
		g.header = nil
	}
}

// A GradientStore holds the gradients of whichever of its programs ran last.
type GradientStore struct {
	inUse  atomic.Bool
	bytes  []byte
	holder *Program
}

var errStoreInUse = errors.New("another machine with the same GradientStore is running, they must take turns")

// acquire gives the store to p for a run. It removes the gradients from the nodes of the
// program that last had the store, which would otherwise show the gradients of p.
func (s *GradientStore) acquire(p *Program) error {
	if !s.inUse.CompareAndSwap(false, true) {
		return errStoreInUse
	}
	if last := s.holder; last != nil && last != p {
		last.dropGradients()
	}
	if size := p.sizes[gradientRegion]; size > len(s.bytes) {
		s.bytes = alignedBytes(size)
	}
	s.holder, p.memory[gradientRegion] = p, s.bytes
	return nil
}

func (s *GradientStore) release() { s.inUse.Store(false) }

func (p *Program) dropGradients() {
	p.detachGradients()
	p.memory[gradientRegion] = nil
	for _, g := range p.gradients {
		if g.copy != nil {
			g.copy.forget()
			continue
		}
		// Another machine may have run the same graph since.
		if bound := introspect.Binding(g.output.node); *bound == g.output.header || *bound == g.output.slot.value {
			*bound = nil
		}
		g.output.header = nil
		g.output.slot.forget()
	}
}
