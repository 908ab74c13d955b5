package attention

import (
	"fmt"
	"math"
	"slices"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/sdpa"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A layer is one call of Causal, Full or Cross whose arguments have been checked. It is
// also the graph.Kernel of the op without a cache.
type layer[T elem.Float] struct {
	*call
	layout
	problem  sdpa.Problem[T] // the sizes and options; each run copies it and adds its values
	dropout  float64
	rotation *rotation[T] // nil without RoPE

	queryShape, keyShape []int // [B, S, heads, D], as the rotation takes q and k
}

func newLayer[T elem.Float](c *call, s *settings) (_ *layer[T], err error) {
	l := &layer[T]{call: c, dropout: s.dropout}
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
	if err := l.setSequences(c, s); err != nil {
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
	return l, l.checkConstants()
}

// checkConstants checks the positions and segment ids that are constants, so that their
// errors show when the node is made.
func (l *layer[T]) checkConstants() (err error) {
	t := tokens{layout: &l.layout}
	allConstant := true
	for _, input := range t.indexInputs(l.call) {
		if input.index == 0 {
			continue
		}
		in := l.inputs[input.index]
		if in.Fixed == nil {
			allConstant = false
			continue
		}
		if *input.values, err = dense.NumbersOver(in.Dtype, in.Fixed.Raw).Positions(nil); err != nil {
			return fmt.Errorf("%s %w", in.Name, err)
		}
	}
	if !allConstant {
		return nil
	}
	return t.checkOneSequence()
}

func (l *layer[T]) resultShape() []int {
	shape := slices.Clone(l.shape(inputQ))
	shape[len(shape)-1] = l.Heads * l.ValueDim
	return shape
}

// A run holds the values and scratch memory for one execution of a layer. Runs are
// pooled, so that a steady state allocates nothing.
type run[T elem.Float] struct {
	tokens
	problem sdpa.Problem[T]
	k, v    []T // read-only; rotate replaces k and problem.Q with rotated copies

	sequences          []sdpa.Sequence[T]
	rotatedQ, rotatedK []T
	unusedGrads        [3][]T // scratch for the gradients of q, k and v that the graph does not need
	shape              [4]int // scratch for rotation.transformKeys
}

var runs pool.Pair[run[float32], run[float64]]

func runsOf[T elem.Float]() *pool.Of[run[T]] { return pool.For[T, run[T]](&runs) }

func (r *run[T]) release() {
	clear(r.sequences)
	r.layout, r.problem, r.k, r.v = nil, sdpa.Problem[T]{}, nil, nil
	runsOf[T]().Put(r)
}

// readInputs fills a run with the values of the inputs, which are not yet rotated.
func (l *layer[T]) readInputs(r *run[T], in graph.Args[T]) (err error) {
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
	if p.Drops = l.dropout > 0 && in.Training(l.seed); p.Drops {
		p.Dropout = vecmath.NewMask(l.dropout, in.Seed(l.seed))
	}
	for _, input := range r.indexInputs(l.call) {
		if input.index == 0 {
			*input.values = (*input.values)[:0]
		} else if *input.values, err = in.Numbers(input.index).Positions(*input.values); err != nil {
			return fmt.Errorf("%s %w", l.inputs[input.index].Name, err)
		}
	}
	return r.checkOneSequence()
}

// rotate replaces the run's q and k with rotated copies. It does nothing if rot is nil.
func (l *layer[T]) rotate(r *run[T], rot *rotation[T]) error {
	if rot == nil {
		return nil
	}
	if rot.LengthDependent {
		r.clampPadding()
	}
	q, k := r.problem.Q, r.k
	r.problem.Q, r.k = pool.Resize(&r.rotatedQ, len(q)), pool.Resize(&r.rotatedK, len(k))
	if err := rot.ForwardAt(r.problem.Q, q, l.queryShape, r.positions); err != nil {
		return err
	}
	return rot.ForwardAt(r.k, k, l.keyShape, r.positions)
}

// prepare fills a run for attention without a cache, to the k and v among the inputs.
func (l *layer[T]) prepare(r *run[T], in graph.Args[T]) error {
	if err := l.readInputs(r, in); err != nil {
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
			qkv[i] = pool.Resize(&r.unusedGrads[i], len(in.Floats(i)))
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
