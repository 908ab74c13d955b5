package nn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/tensorfile"
)

// Weights are the tensors of a model, by name. Any number of graphs can use them
// at once, and all see what a solver or [Weights.CopyFrom] writes. Two names that
// have the same tensor are tied. Putting another tensor in the map does not change
// the graphs that are already built.
type Weights map[string]*tensor.Dense

// Node returns the input of g that shares the storage of the named weight. The
// first call for a graph and a name adds it, and later ones return the same
// node, which is how a table is tied to a head.
func (w Weights) Node(g *gorgonia.ExprGraph, name string) (*gorgonia.Node, error) {
	t, ok := w[name]
	switch {
	case g == nil:
		return nil, errors.New("nn: the graph is nil")
	case !ok || name == "":
		return nil, fmt.Errorf("nn: there is no weight %q", name)
	}
	elements, err := dense.Elements(t)
	if err != nil {
		return nil, fmt.Errorf("nn: weight %q %w", name, err)
	}

	var node *gorgonia.Node
	switch named := g.ByName(name); {
	case len(named) > 0:
		node = named[0]
	case t.Dims() == 0: // Gorgonia's own ops need a scalar value, not a tensor without axes
		node = gorgonia.NodeFromAny(g, graph.Over(t.Dtype(), nil, elements.Bytes()), gorgonia.WithName(name))
	default:
		// Gorgonia's machines write to a tensor's header, so each graph gets its own.
		node = gorgonia.NodeFromAny(g, t.ShallowClone(), gorgonia.WithName(name))
	}
	if node.Name() != name || !w.holds(node) {
		return nil, fmt.Errorf("nn: the graph has a node %q that holds another tensor than weight %q: rename one", node.Name(), name)
	}
	return node, nil
}

// Nodes returns the weights that g uses, in the order of their names, to pass to
// [gorgonia.Grad] and a solver. It includes 16-bit weights, which those refuse. It
// does so even if [Weights.Widen] has since replaced them in w, so that a weight that
// was widened too late is an error and does not just stay untrained.
func (w Weights) Nodes(g *gorgonia.ExprGraph) gorgonia.Nodes {
	if g == nil {
		return nil
	}
	var nodes gorgonia.Nodes
	for _, n := range g.AllNodes() {
		if !n.IsVar() || w[n.Name()] == nil || n.Value() == nil {
			continue
		}
		if w.holds(n) || dense.IsHalf(n.Value().Dtype()) {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *gorgonia.Node) int { return strings.Compare(a.Name(), b.Name()) })
	return nodes
}

func (w Weights) holds(n *gorgonia.Node) bool {
	t, v := w[n.Name()], n.Value()
	return t != nil && v != nil && v.Uintptr() == t.Uintptr()
}

// Widen replaces the named 16-bit weights with float32 copies, which can be
// trained. Tied names stay tied, and float32 and float64 weights are left alone.
// Call it before building the graphs. After an error, w is unchanged.
func (w Weights) Widen(names ...string) error {
	if err := w.checkFloats(names); err != nil {
		return err
	}
	w.convert(names, tensor.Float32, dense.IsHalf)
	return nil
}

// Narrow is the reverse of [Weights.Widen]. It replaces the named float32 weights
// with copies in a 16-bit format, rounded to nearest with ties to even. It refuses a
// weight that is neither float32 nor in that format, and a finite value that would
// become an infinity. After an error, w is unchanged.
func (w Weights) Narrow(format rope.Format, names ...string) error {
	dtype, err := dtypeOfFormat(format)
	if err != nil {
		return fmt.Errorf("nn: %w", err)
	}
	if err := w.checkFloats(names); err != nil {
		return err
	}
	for _, name := range names {
		if t := w[name]; t.Dtype() == tensor.Float32 {
			err = tensorfile.CheckRange(elem.Cast[float32](elementsAs(tensor.Float32, t)), dtype)
		} else if t.Dtype() != dtype {
			err = fmt.Errorf("has dtype %v, must be float32 or %v", t.Dtype(), dtype)
		}
		if err != nil {
			return fmt.Errorf("nn: weight %q %w", name, err)
		}
	}
	w.convert(names, dtype, func(from tensor.Dtype) bool { return from == tensor.Float32 })
	return nil
}

func dtypeOfFormat(format rope.Format) (tensor.Dtype, error) {
	switch format {
	case rope.Float16:
		return dense.Float16, nil
	case rope.BFloat16:
		return dense.BFloat16, nil
	}
	return tensor.Dtype{}, fmt.Errorf("format is %d, must be rope.Float16 or rope.BFloat16", format)
}

// convert replaces each named weight whose dtype is selected, under all its names.
func (w Weights) convert(names []string, to tensor.Dtype, selected func(tensor.Dtype) bool) {
	for _, name := range names {
		if old := w[name]; selected(old.Dtype()) {
			converted := dense.Over(to, old.Shape(), elementsAs(to, old))
			for other, t := range w {
				if tensorfile.Tied(t, old) {
					w[other] = converted
				}
			}
		}
	}
}

// checkFloats requires the named weights to be valid tensors of floats.
func (w Weights) checkFloats(names []string) error {
	for _, name := range names {
		t, ok := w[name]
		if !ok {
			return fmt.Errorf("nn: there is no weight %q", name)
		} else if _, err := dense.Elements(t); err != nil {
			return fmt.Errorf("nn: weight %q %w", name, err)
		} else if dtype := t.Dtype(); !dense.IsFloat(dtype) && !dense.IsHalf(dtype) {
			return fmt.Errorf("nn: weight %q has dtype %v, must have a float type", name, dtype)
		}
	}
	return nil
}

// CopyFrom writes the values of src into the tensors of w, so that graphs that
// are already built see them. Both must have the same names and shapes. Of names that
// are tied in w, src needs only one, and if it has several they must be equal.
//
// Values are converted between float types. float64 is rounded to float32, but a
// 16-bit weight takes only values that it holds exactly: use [Weights.Narrow] on src
// to round them. After an error, w is unchanged.
func (w Weights) CopyFrom(src Weights) error {
	src, ties := maps.Clone(src), tensorfile.Ties(w)
	for _, names := range ties {
		if i := slices.IndexFunc(names, func(name string) bool { return src[name] != nil }); i >= 0 {
			for _, name := range names {
				src[name] = cmp.Or(src[name], src[names[i]])
			}
		}
	}
	if err := w.checkSource(src); err != nil {
		return err
	}
	nameAt := map[uintptr]string{}
	for _, name := range w.names() {
		dtype, at := w[name].Dtype(), w[name].Uintptr()
		if other, tied := nameAt[at]; tied && !bytes.Equal(elementsAs(dtype, src[name]), elementsAs(dtype, src[other])) {
			return fmt.Errorf("nn: weights %q and %q differ in the source, must be equal since the model ties them", other, name)
		}
		nameAt[at] = name
	}
	// A source may be one of the tensors that are about to change.
	for name, from := range src {
		if _, changes := nameAt[from.Uintptr()]; changes {
			src[name] = dense.Over(from.Dtype(), from.Shape(), slices.Clone(elementsAs(from.Dtype(), from)))
		}
	}
	for name, to := range w {
		dense.Store(to, elementsAs(to.Dtype(), src[name]))
		recordCopy(src[name], w)
	}
	return nil
}

// checkSource requires floats of the same names and shapes, which w can hold.
func (w Weights) checkSource(src Weights) error {
	for _, name := range src.names() {
		if _, ok := w[name]; !ok {
			return fmt.Errorf("nn: the source has a weight %q, which the model lacks", name)
		}
	}
	for _, name := range w.names() {
		from, ok := src[name]
		if !ok {
			return fmt.Errorf("nn: the source lacks weight %q", name)
		}
		if err := cmp.Or(w.checkFloats([]string{name}), src.checkFloats([]string{name})); err != nil {
			return err
		}
		switch to, dtype := w[name], from.Dtype(); {
		case !slices.Equal(from.Shape(), to.Shape()):
			return fmt.Errorf("nn: weight %q has shape %s in the source, must have the model's %s",
				name, dense.Format(from.Shape()), dense.Format(to.Shape()))
		case !dense.IsHalf(to.Dtype()):
		case dense.IsStrided(to):
			return fmt.Errorf("nn: weight %q is a strided view in %v, must be row-major", name, to.Dtype())
		case !bytes.Equal(dense.NumbersOver(to.Dtype(), elementsAs(to.Dtype(), from)).As(dtype).Bytes(), elementsAs(dtype, from)):
			return fmt.Errorf("nn: weight %q is %v in the model, which would round the source's values: widen it, or narrow the source", name, to.Dtype())
		}
	}
	return nil
}

func (w Weights) names() []string { return slices.Sorted(maps.Keys(w)) }
