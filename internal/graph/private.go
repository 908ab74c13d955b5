package graph

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"gorgonia.org/gorgonia"
)

// Gorgonia's own ways to these fields will not do. ExprGraph.From
// searches the graph, writes to it, and is wrong once a node has been removed.
// ExprGraph.To erases repeated readers. UnsafeLet allocates and cannot unbind,
// and what can recycles the value.
var (
	operandsAt = offsetIn[gorgonia.Node, gorgonia.Nodes]("children")
	bindingAt  = offsetIn[gorgonia.Node, gorgonia.Value]("boundTo")
	readersAt  = offsetIn[gorgonia.ExprGraph, map[*gorgonia.Node]gorgonia.Nodes]("to")
)

func offsetIn[S, F any](name string) uintptr {
	field, ok := reflect.TypeFor[S]().FieldByName(name)
	if !ok || field.Type != reflect.TypeFor[F]() {
		panic(fmt.Sprintf("rope: %v has no field %s, Gorgonia must be v0.9.18", reflect.TypeFor[S](), name))
	}
	return field.Offset
}

// Operands returns the nodes that n reads, in order, for reading only.
func Operands(n *gorgonia.Node) gorgonia.Nodes {
	return *(*gorgonia.Nodes)(unsafe.Add(unsafe.Pointer(n), operandsAt))
}

// Readers returns the nodes that read n, for reading only. One that was asked for
// several times is there as often, until gorgonia.Grad or a stock machine looks.
func Readers(n *gorgonia.Node) gorgonia.Nodes {
	if n.Graph() == nil {
		return nil
	}
	return (*(*map[*gorgonia.Node]gorgonia.Nodes)(unsafe.Add(unsafe.Pointer(n.Graph()), readersAt)))[n]
}

// Binding returns where n holds its value. A stock machine may have left a pair
// of a value and a gradient there.
func Binding(n *gorgonia.Node) *gorgonia.Value {
	return (*gorgonia.Value)(unsafe.Add(unsafe.Pointer(n), bindingAt))
}

// Stock returns the name of the type of n's op and its fields, if the op is one
// of Gorgonia's own, which exports few of them. Otherwise the name is empty.
func Stock(n *gorgonia.Node) (name string, fields reflect.Value) {
	v := reflect.Indirect(reflect.ValueOf(n.Op()))
	if !v.IsValid() || v.Type().PkgPath() != reflect.TypeFor[gorgonia.Node]().PkgPath() {
		return "", reflect.Value{}
	}
	return v.Type().Name(), v
}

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
	visit(slices.SortedFunc(slices.Values(nodes), func(a, b *gorgonia.Node) int { return cmp.Compare(a.ID(), b.ID()) }))
	return sorted
}
