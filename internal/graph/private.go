package graph

import (
	"fmt"
	"reflect"
	"unsafe"

	"gorgonia.org/gorgonia"
)

// Gorgonia's own ways to these fields of a node will not do. ExprGraph.From
// searches the graph, writes to it, and is wrong once a node has been removed.
// UnsafeLet allocates and cannot unbind, and what can recycles the value.
var (
	operandsAt = offsetInNode[gorgonia.Nodes]("children")
	bindingAt  = offsetInNode[gorgonia.Value]("boundTo")
)

func offsetInNode[F any](name string) uintptr {
	field, ok := reflect.TypeFor[gorgonia.Node]().FieldByName(name)
	if !ok || field.Type != reflect.TypeFor[F]() {
		panic(fmt.Sprintf("rope: gorgonia.Node has no field %s, Gorgonia must be v0.9.18", name))
	}
	return field.Offset
}

// Operands returns the nodes that n reads, in order, for reading only.
func Operands(n *gorgonia.Node) gorgonia.Nodes {
	return *(*gorgonia.Nodes)(unsafe.Add(unsafe.Pointer(n), operandsAt))
}

// Binding returns where n holds its value. A stock machine may have left a pair
// of a value and a gradient there.
func Binding(n *gorgonia.Node) *gorgonia.Value {
	return (*gorgonia.Value)(unsafe.Add(unsafe.Pointer(n), bindingAt))
}
