package graph

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// SlicePeriod is the modulus of the bounds in the hash of a gorgonia.Slice. Two
// slices of a node that agree in it become one, the first.
const SlicePeriod = 256

// A Cut is what a gorgonia.Slice takes from one axis of its operand.
type Cut struct{ Axis, Start, End, Step int }

// CutOf reports false unless n is a gorgonia.Slice with bounds.
func CutOf(n *gorgonia.Node) (Cut, bool) {
	s, isSlice := n.Op().(tensor.Slice)
	if !isSlice {
		return Cut{}, false
	}
	kind, op := Stock(n)
	if kind != "sliceOp" || op.FieldByName("Slice").IsNil() {
		return Cut{}, false
	}
	axis := int(op.FieldByName("along").Int())
	return Cut{axis, s.Start(), min(s.End(), Operands(n)[0].Shape()[axis]), s.Step()}, true
}

// CheckSlices returns an error if a slice among the nodes stands for several
// parts of its operand.
func CheckSlices(nodes gorgonia.Nodes) error {
	seen := map[*gorgonia.Node]bool{}
	for _, n := range nodes {
		if c, ok := CutOf(n); ok && !seen[Operands(n)[0]] {
			whole := Operands(n)[0]
			if seen[whole] = true; whole.Shape()[c.Axis] > SlicePeriod && hasMergedSlices(whole, c.Axis) {
				return fmt.Errorf("gorgonia.Slice has merged parts of %s whose bounds are equal modulo %d: "+
					"use nn.Split or gorgonia.ByIndices, or if one part is meant, slice it once", whole.Name(), SlicePeriod)
			}
		}
	}
	return nil
}

// hasMergedSlices has little to go on: a graph shows only that a slice was asked
// for again, which may have been meant. It was not if the repeats, moved on by
// whole periods, leave no gap. Of an input they must also reach the end, since
// every layer may take the start of a table.
func hasMergedSlices(whole *gorgonia.Node, axis int) bool {
	var (
		taken, inOrder [SlicePeriod]int // entries, by their index modulo the period
		total          int
		seen           = map[Cut]bool{}
		repeated       bool
	)
	for _, reader := range Readers(whole) {
		if c, ok := CutOf(reader); ok && c.Axis == axis && c.Step <= 1 {
			for i := max(0, c.Start); i < c.End; i++ {
				taken[i%SlicePeriod]++
				inOrder[total%SlicePeriod]++
				total++
			}
			repeated, seen[c] = repeated || seen[c], true
		}
	}
	source, length := whole, whole.Shape()[axis]
	for _, isSlice := source.Op().(tensor.Slice); isSlice; _, isSlice = source.Op().(tensor.Slice) {
		source = Operands(source)[0]
	}
	return repeated && taken == inOrder && (total == length || total < length && source.Op() != nil)
}
