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
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A draw is the value of a seed's node on one run.
type draw struct{ bits, training uint64 }

const drawName = "draw"

var drawShape = []int{2}

// Seed returns an input that supplies random bits. From a number they are new on
// each run, in a sequence that the number decides. From a node of one element
// they depend on its value alone. Each such input of a graph has other bits.
func Seed[S int | int64 | uint64 | *gorgonia.Node](from S) (Input, error) {
	n, isNode := any(from).(*gorgonia.Node)
	if !isNode {
		bits := reflect.ValueOf(from).Convert(reflect.TypeFor[uint64]()).Uint()
		return Input{Name: "seed", Dtype: tensor.Uint64, Fixed: dense.Over(tensor.Uint64, nil, dense.Cast[byte]([]uint64{bits})), role: seed}, nil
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
func (a Args[T]) Seed(i int) uint64 { return dense.Cast[draw](a.in[i].Bytes())[0].bits }

// Training reports whether input i, which came from [Seed], is to be used. It is
// not when the machine is in Gorgonia's evaluation mode.
func (a Args[T]) Training(i int) bool { return dense.Cast[draw](a.in[i].Bytes())[0].training != 0 }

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
			// Evaluation and gradient checks leave the sequence where it is.
			if run = runs.Load(); !f.Repeatable && (!f.Evaluating || in.Name == witnessName) {
				run = runs.Add(1) - 1
			}
		}
		for i, b := range f.In[0].Bytes() {
			value |= uint64(b) << (8 * i)
		}
		d := draw{bits: mix(mix(mix(value)+ordinal) + run)}
		if !f.Evaluating {
			d.training = 1
		}
		dense.Cast[draw](f.Out[0])[0] = d
		return nil
	}
	return o.add(gorgonia.Nodes{source})
}

// mix is a step of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

const witnessName = "witness"

// witness returns an input that tells a graph from its clones. They share its
// op, and a stock machine shows an op only values. But no two runs give the same
// draw, and only the graph that is running has this run's bound to its node.
func witness() Input {
	in, _ := Seed(0) // a number cannot fail
	in.Name = witnessName
	return in
}

// inOwnGraph reports whether a stock machine took the operands of a stateful op
// from the graph that the op was made for.
func (o *op) inOwnGraph(in []dense.Numbers) bool {
	last := len(in) - 1
	own, err := Elements(introspect.Operands(o.node)[last].Value(), drawShape)
	return err == nil && bytes.Equal(own.Bytes(), in[last].Bytes())
}
