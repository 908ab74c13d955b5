package graph

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A draw is the value of a seed input on one run. It holds random bits, and a flag that
// is 1 if the machine is in training mode.
type draw struct{ bits, training uint64 }

const drawName = "draw"

var drawShape = []int{2}

// Seed returns an input that supplies random bits. If from is a number, each run gets
// new bits, in a sequence that the number determines. If it is a node of one element,
// the bits depend only on the node's value. No two such inputs of a graph get the same bits.
func Seed[S int | int64 | uint64 | *gorgonia.Node](from S) (Input, error) {
	n, isNode := any(from).(*gorgonia.Node)
	if !isNode {
		bits := reflect.ValueOf(from).Convert(reflect.TypeFor[uint64]()).Uint()
		return Input{Name: "seed", Dtype: tensor.Uint64, Fixed: dense.Over(tensor.Uint64, nil, elem.Cast[byte]([]uint64{bits})), role: seed}, nil
	}
	in, err := Index("seed", n)
	if err == nil && n.DataSize() > 1 {
		return Input{}, fmt.Errorf("seed has shape %v, must have one element", in.Shape)
	}
	in.role = seed
	return in, err
}

// Seed returns the random bits of input i, which came from [Seed]. They are the
// same in Forward and Backward.
func (a Args[T]) Seed(i int) uint64 { return elem.Cast[draw](a.in[i].Bytes())[0].bits }

// Training reports whether the machine is in training mode, and not in evaluation mode.
// Input i must have come from [Seed].
func (a Args[T]) Training(i int) bool { return elem.Cast[draw](a.in[i].Bytes())[0].training != 0 }

// draws adds the node that turns the value of source into a draw for each run.
func (in Input) draws(source *gorgonia.Node) *gorgonia.Node {
	var ordinal uint64
	for _, n := range slices.Backward(source.Graph().AllNodes()) {
		if o, ok := n.Op().(*op); ok && o.draws > 0 {
			ordinal = o.draws
			break
		}
	}
	var runs atomic.Uint64
	o := newOp("rope", drawName, tensor.Uint64, drawShape, []Input{{Name: in.Name, Shape: in.Shape}})
	o.draws = ordinal + 1
	o.compute = func(f *Frame) error {
		var run, value uint64
		if in.node == nil {
			// Evaluation and gradient checks do not advance the sequence.
			if run = runs.Load(); !f.Repeatable && (!f.Evaluating || in.Name == runIDName) {
				run = runs.Add(1) - 1
			}
		}
		for i, b := range f.In[0].Bytes() {
			value |= uint64(b) << (8 * i)
		}
		d := draw{bits: vecmath.SplitMix64(vecmath.SplitMix64(vecmath.SplitMix64(value)+ordinal) + run)}
		if !f.Evaluating {
			d.training = 1
		}
		elem.Cast[draw](f.Out[0])[0] = d
		return nil
	}
	return o.add(gorgonia.Nodes{source})
}

const runIDName = "run ID"

// runID returns an input by which an op can tell whether its own graph is running, or a
// clone. Clones share the op, and Gorgonia's machines pass it values, not nodes. This
// input has a different value on every run, so the op compares the value that it gets
// with the one that is bound to the node in its own graph.
func runID() Input {
	in, _ := Seed(0) // a number cannot fail
	in.Name = runIDName
	return in
}

// inOwnGraph reports whether a TapeMachine or LispMachine took the operands of a stateful op
// from the graph that the op was made for.
func (o *op) inOwnGraph(in []dense.Numbers) bool {
	last := len(in) - 1
	own, err := Elements(introspect.Operands(o.node)[last].Value(), drawShape)
	return err == nil && bytes.Equal(own.Bytes(), in[last].Bytes())
}
