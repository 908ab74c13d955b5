package introspect

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// Operands returns the nodes that n reads, in order. The caller must not change the slice.
func Operands(n *gorgonia.Node) gorgonia.Nodes { return *nodeOperands.of(n) }

// Readers returns the nodes that read n, some of them more than once. The caller must
// not change the slice.
func Readers(n *gorgonia.Node) gorgonia.Nodes {
	if n.Graph() == nil {
		return nil
	}
	return (*graphReaders.of(n.Graph()))[n]
}

// readersAsBuilt returns each reader of n once for each time that it was built, as
// far as the graph still shows that.
//
// When a node is built again, Gorgonia returns the first one, but lists it again among
// the readers. gorgonia.Grad and Gorgonia's machines move such repeats past the end of
// the list. They stay in its spare capacity until new readers, such as the nodes of
// the gradient of n, overwrite them.
func readersAsBuilt(n *gorgonia.Node) gorgonia.Nodes {
	readers := Readers(n)
	return slices.DeleteFunc(slices.Clone(readers[:cap(readers)]), func(reader *gorgonia.Node) bool { return reader == nil })
}

// builtTwice reports whether the graph still shows that n was built more than once.
func builtTwice(n *gorgonia.Node) bool {
	if operands := Operands(n); len(operands) > 0 {
		return count(readersAsBuilt(operands[0]), n) > count(operands, operands[0])
	}
	return n.Graph() != nil && count(*graphLeaves.of(n.Graph()), n) > 1
}

// sharesHash reports whether another node of the graph has the hash of n.
func sharesHash(n *gorgonia.Node) bool {
	owner, ok := (*graphHashes.of(n.Graph()))[n.Hashcode()]
	return ok && owner == nil
}

func count(nodes gorgonia.Nodes, n *gorgonia.Node) (total int) {
	for _, other := range nodes {
		if other == n {
			total++
		}
	}
	return total
}

// Binding returns where n holds its value. Gorgonia's TapeMachine or LispMachine
// may have left a pair of a value and a gradient there.
func Binding(n *gorgonia.Node) *gorgonia.Value { return nodeValue.of(n) }

// Sorted returns the nodes and all that they depend on, each after its operands,
// and otherwise in the order in which they were made.
func Sorted(nodes gorgonia.Nodes) (sorted gorgonia.Nodes) {
	seen := map[*gorgonia.Node]bool{}
	var visit func(gorgonia.Nodes)
	visit = func(nodes gorgonia.Nodes) {
		for _, n := range nodes {
			if !seen[n] {
				seen[n] = true
				visit(Operands(n))
				sorted = append(sorted, n)
			}
		}
	}
	visit(slices.SortedFunc(slices.Values(nodes), byID))
	return sorted
}

func byID(a, b *gorgonia.Node) int { return cmp.Compare(a.ID(), b.ID()) }

// Inspect returns the dtype and shape of a node, or an error where Gorgonia would
// panic on it. The error reads on from the node's name. A scalar has an empty shape.
func Inspect(n *gorgonia.Node) (tensor.Dtype, []int, error) {
	if n == nil {
		return tensor.Dtype{}, nil, errors.New("is nil, must be a node")
	}
	dtype, ok := elementType(n.Type()).(tensor.Dtype)
	if !ok || dtype.Type == nil {
		return tensor.Dtype{}, nil, fmt.Errorf("has type %v, must have a dtype", n.Type())
	}
	shape := []int(n.Shape())
	if t, _ := tensorType(n.Type()); t.Dims > 0 && len(shape) == 0 {
		return tensor.Dtype{}, nil, errors.New("has no shape, must be declared with gorgonia.WithShape")
	}
	_, err := dense.Size(shape)
	return dtype, slices.Clone(shape), err
}

// elementType unwraps any number of tensor types: DiagFlat declares a matrix of matrices.
func elementType(t hm.Type) hm.Type {
	if tt, ok := tensorType(t); ok {
		return elementType(tt.Of)
	}
	return t
}

func tensorType(t hm.Type) (gorgonia.TensorType, bool) {
	if pointer, ok := t.(*gorgonia.TensorType); ok {
		return *pointer, true
	}
	tt, ok := t.(gorgonia.TensorType)
	return tt, ok
}

// HashTaken reports whether g has a node with the hash that a new node of this op,
// type, shape and operands would get. Gorgonia might merge the two.
func HashTaken(g *gorgonia.ExprGraph, op gorgonia.Op, t hm.Type, shape tensor.Shape, operands gorgonia.Nodes) bool {
	_, taken := (*graphHashes.of(g))[nodeHash(op, t, shape, operands)]
	return taken
}

// nodeHash repeats Node.Hashcode, which cannot be called before the node is in its graph.
func nodeHash(op gorgonia.Op, t hm.Type, shape tensor.Shape, operands gorgonia.Nodes) uint32 {
	h := fnv.New32a()
	fmt.Fprintf(h, "%v%v", t, shape)
	op.WriteHash(h)
	tail := []byte{byte(len(operands))}
	for _, n := range operands {
		tail = binary.LittleEndian.AppendUint32(tail, n.Hashcode())
	}
	h.Write(tail)
	return h.Sum32()
}
