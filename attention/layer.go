package attention

import (
	"fmt"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/sdpa"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A layer is one call of Causal, Full or Cross, checked. It is the kernel of the
// op without a cache.
type layer[T dense.Float] struct {
	*call
	layout
	problem  sdpa.Problem[T] // without the values of a run
	drop     float64
	rotation *rotation[T] // nil without RoPE

	queryShape, keyShape []int // for the rotation
}

func newLayer[T dense.Float](c *call, s *settings) (_ *layer[T], err error) {
	l := &layer[T]{call: c, drop: s.drop}
	if err := l.setHeads(c.shape(inputQ), c.shape(inputK), c.shape(inputV), s); err != nil {
		return nil, err
	}
	if c.positions != 0 {
		l.axes = 1
	}
	if !s.noRoPE {
		if l.rotation, err = newRotation[T](l.Dim, s.rope); err != nil {
			return nil, err
		}
		l.axes = l.rotation.Axes
	}
	if err := l.setTokens(c, s); err != nil {
		return nil, err
	}
	l.queryShape, l.keyShape = []int{l.batch, l.Queries, l.Heads, l.Dim}, []int{l.batch, l.keys, l.KeyHeads, l.Dim}

	l.problem = sdpa.Problem[T]{
		Sizes: l.Sizes, Band: sdpa.Band{Causal: s.kind == causal, Window: s.window},
		Scale: T(s.scale), Cap: T(s.softCap), ForwardOnly: s.cache != nil,
	}
	if s.scale == 0 {
		l.problem.Scale = T(1 / math.Sqrt(float64(l.Dim)))
	}
	if c.sinks != 0 && !slices.Equal(c.shape(c.sinks), []int{l.Heads}) {
		return nil, fmt.Errorf("sinks has shape %v, must be [H] with H = %d", c.shape(c.sinks), l.Heads)
	}
	if c.bias != 0 {
		strides, err := l.biasStrides(c.shape(c.bias), s.cache != nil)
		if err != nil {
			return nil, err
		}
		l.problem.Bias = sdpa.Bias[T]{Sequence: strides[0], Head: strides[1], Query: strides[2], Key: strides[3]}
	}
	return l, l.checkFixed()
}

// checkFixed checks the lists whose values are known before the graph runs.
func (l *layer[T]) checkFixed() error {
	t := tokens{layout: &l.layout}
	allFixed := true
	for _, list := range t.lists(l.call) {
		if list.input == 0 {
			continue
		}
		in := l.inputs[list.input]
		if in.Fixed == nil {
			allFixed = false
			continue
		}
		numbers, err := dense.NumbersOf(in.Fixed)
		if err == nil {
			*list.values, err = numbers.Positions(nil)
		}
		if err != nil {
			return fmt.Errorf("%s %w", in.Name, err)
		}
	}
	if !allFixed {
		return nil
	}
	return t.checkOneSequence()
}

func (l *layer[T]) resultShape() []int {
	shape := slices.Clone(l.shape(inputQ))
	shape[len(shape)-1] = l.Heads * l.ValueDim
	return shape
}

// A run is one execution of a layer. Its storage is kept for the next.
type run[T dense.Float] struct {
	tokens
	problem sdpa.Problem[T]
	k, v    []T // for reading only; k is rotated as problem.Q is

	sequences          []sdpa.Sequence[T]
	rotatedQ, rotatedK []T
	unwanted           [3][]T // gradients of q, k and v
	shape              [4]int
}

var (
	runs32 pool.Of[run[float32]]
	runs64 pool.Of[run[float64]]
)

func runsOf[T dense.Float]() *pool.Of[run[T]] {
	return dense.ForType[*pool.Of[run[T]]](&runs32, &runs64)
}

func (r *run[T]) release() {
	clear(r.sequences)
	r.layout, r.problem, r.k, r.v = nil, sdpa.Problem[T]{}, nil, nil
	runsOf[T]().Put(r)
}

// read fills a run with the values of the inputs, as yet unrotated.
func (l *layer[T]) read(r *run[T], in graph.Args[T]) (err error) {
	r.layout, r.problem = &l.layout, l.problem
	p := &r.problem
	p.Q, r.k, r.v = in.Floats(inputQ), in.Floats(inputK), in.Floats(inputV)
	p.Saved, p.Result, p.BFloat16 = in.Saved, in.Result, in.BFloat16
	p.Sequences = pool.Resize(&r.sequences, l.batch)
	if l.sinks != 0 {
		p.Sinks = in.Floats(l.sinks)
	}
	if l.bias != 0 {
		p.Bias.Data = in.Floats(l.bias)
	}
	if p.Drops = l.drop > 0 && in.Training(l.seed); p.Drops {
		p.Dropout = vecmath.NewMask(l.drop, in.Seed(l.seed))
	}
	for _, list := range r.lists(l.call) {
		if list.input == 0 {
			*list.values = (*list.values)[:0]
		} else if *list.values, err = in.Numbers(list.input).Positions(*list.values); err != nil {
			return fmt.Errorf("%s %w", l.inputs[list.input].Name, err)
		}
	}
	return r.checkOneSequence()
}

// rotate points a run at rotated copies of q and k.
func (l *layer[T]) rotate(r *run[T], by *rotation[T]) error {
	if by == nil {
		return nil
	}
	if by.LengthDependent {
		r.ignorePadding()
	}
	q, k := r.problem.Q, r.k
	r.problem.Q, r.k = pool.Resize(&r.rotatedQ, len(q)), pool.Resize(&r.rotatedK, len(k))
	if err := by.ForwardAt(r.problem.Q, q, l.queryShape, r.positions); err != nil {
		return err
	}
	return by.ForwardAt(r.k, k, l.keyShape, r.positions)
}

// prepare readies a run's problem for attention to the keys among the inputs.
func (l *layer[T]) prepare(r *run[T], in graph.Args[T]) error {
	if err := l.read(r, in); err != nil {
		return err
	}
	if err := l.rotate(r, l.rotation); err != nil {
		return err
	}
	for b := range r.sequences {
		s := sdpa.Sequence[T]{Keys: l.keys, K: l.headsOf(r.k, b), V: l.headsOf(r.v, b)}
		s.QueryIDs = ofSequence(r.ids, b, l.Queries)
		if s.KeyIDs = s.QueryIDs; l.keyIDs != 0 {
			s.KeyIDs = ofSequence(r.keyIDs, b, l.keys)
		}
		r.sequences[b] = s
	}
	return nil
}

// headsOf returns sequence b of k or v.
func (l *layer[T]) headsOf(x []T, b int) sdpa.Heads[T] {
	size := len(x) / l.batch
	return sdpa.Interleaved(x[b*size:][:size], l.KeyHeads, size/(l.keys*l.KeyHeads))
}

// Forward implements graph.Kernel.
func (l *layer[T]) Forward(out []T, in graph.Args[T]) error {
	r := runsOf[T]().Get()
	defer r.release()
	if err := l.prepare(r, in); err != nil {
		return err
	}
	sdpa.Forward(out, &r.problem)
	return nil
}

// Backward implements graph.Differentiable.
func (l *layer[T]) Backward(grads [][]T, dy []T, in graph.Args[T]) error {
	r := runsOf[T]().Get()
	defer r.release()
	if err := l.prepare(r, in); err != nil {
		return err
	}
	var qkv [3][]T
	for i := range qkv {
		if qkv[i] = grads[i]; qkv[i] == nil {
			qkv[i] = pool.Resize(&r.unwanted[i], len(in.Floats(i)))
		}
	}
	d := sdpa.Gradients[T]{Q: qkv[inputQ], K: qkv[inputK], V: qkv[inputV]}
	if l.sinks != 0 {
		d.Sinks = grads[l.sinks]
	}
	if l.bias != 0 {
		d.Bias = grads[l.bias]
	}
	sdpa.Backward(d, dy, &r.problem)
	if l.rotation == nil {
		return nil
	}
	if err := l.rotation.BackwardAt(d.Q, d.Q, l.queryShape, r.positions); err != nil {
		return err
	}
	return l.rotation.BackwardAt(d.K, d.K, l.keyShape, r.positions)
}
