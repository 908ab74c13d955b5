package nn

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
)

// Weights are the tensors of a model, by name. Any number of graphs can use
// them at once, and all see what a solver or [Weights.CopyFrom] writes. Putting
// another tensor in the map does not change the graphs that are built already.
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
	case t.Dims() == 0: // stock ops do not take a tensor without axes for a scalar
		node = gorgonia.NodeFromAny(g, graph.Over(t.Dtype(), nil, elements.Bytes()), gorgonia.WithName(name))
	default:
		// Stock machines write to the header of a tensor, so each graph gets its own.
		node = gorgonia.NodeFromAny(g, t.ShallowClone(), gorgonia.WithName(name))
	}
	if node.Name() != name || !w.holds(node) {
		return nil, fmt.Errorf("nn: the graph takes weight %q for its node %q, which holds another tensor: rename one", name, node.Name())
	}
	return node, nil
}

// Nodes returns the weights that g uses, in the order of their names, as
// [gorgonia.Grad] and a solver want them.
func (w Weights) Nodes(g *gorgonia.ExprGraph) gorgonia.Nodes {
	if g == nil {
		return nil
	}
	var nodes gorgonia.Nodes
	for _, n := range g.AllNodes() {
		if n.IsVar() && w.holds(n) {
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

// CopyFrom writes the values of src into the tensors of w, converting between
// float32 and float64. Both must have the same names and shapes, and names that
// share a tensor in w must have equal values in src. Otherwise it returns an
// error and changes nothing.
func (w Weights) CopyFrom(src Weights) error {
	if err := w.checkSource(src); err != nil {
		return err
	}
	holder := map[uintptr]string{}
	for _, name := range w.names() {
		if other, tied := holder[w[name].Uintptr()]; tied && !bytes.Equal(elementsAs(w[name].Dtype(), src[name]), elementsAs(w[name].Dtype(), src[other])) {
			return fmt.Errorf("nn: weights %q and %q differ in the source, must be equal since the model ties them", other, name)
		}
		holder[w[name].Uintptr()] = name
	}
	// A source may be one of the tensors that are about to change.
	saved := map[string][]byte{}
	for name, from := range src {
		if _, changes := holder[from.Uintptr()]; changes {
			saved[name] = slices.Clone(elementsAs(w[name].Dtype(), from))
		}
	}
	for name, to := range w {
		raw, ok := saved[name]
		if !ok {
			raw = elementsAs(to.Dtype(), src[name])
		}
		writeBack(to, raw)
	}
	return nil
}

// checkSource requires floats of the same names and shapes.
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
		for _, t := range []*tensor.Dense{w[name], from} {
			if _, err := dense.Elements(t); err != nil {
				return fmt.Errorf("nn: weight %q %w", name, err)
			} else if t.Dtype() != tensor.Float32 && t.Dtype() != tensor.Float64 {
				return fmt.Errorf("nn: weight %q has dtype %v, must be float32 or float64", name, t.Dtype())
			}
		}
		if want := w[name].Shape(); !slices.Equal(from.Shape(), want) {
			return fmt.Errorf("nn: weight %q has shape %s in the source, must have the model's %s",
				name, dense.Format(from.Shape()), dense.Format(want))
		}
	}
	return nil
}

// elementsAs returns the floats of a tensor that has been checked, in row-major
// order and in the given dtype.
func elementsAs(dtype tensor.Dtype, t *tensor.Dense) []byte {
	raw, _ := bytesOfValue(t)
	switch dtype {
	case t.Dtype():
		return raw
	case tensor.Float32:
		return convertFloats[float32, float64](raw)
	default:
		return convertFloats[float64, float32](raw)
	}
}

func convertFloats[To, From dense.Float](raw []byte) []byte {
	src := dense.Cast[From](raw)
	dst := make([]To, len(src))
	for i, x := range src {
		dst[i] = To(x)
	}
	return dense.Cast[byte](dst)
}

func (w Weights) names() []string { return slices.Sorted(maps.Keys(w)) }
