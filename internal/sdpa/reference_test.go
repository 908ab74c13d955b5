package sdpa

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/graphtest/reference"
)

// A testCase has the sizes and options of a problem. Its values are drawn by inputs.
type testCase struct {
	batch, keys int
	Sizes
	Band
	softCap   float64
	sinks     bool
	biasShape [4]int             // [B, H, S, keys] with 1 for a shared axis; zero for no bias
	id        func(b, i int) int // the segment of key i of sequence b; nil for no segments
}

// inputs are the values of a test case, in the layouts that Problem documents.
type inputs struct{ q, k, v, sinks, bias, dy []float64 }

// outputs are the result and the gradients of q, k, v, the sinks and the bias.
type outputs [6][]float64

var outputNames = [...]string{"result", "dq", "dk", "dv", "dSinks", "dBias"}

const testScale = 0.25

// inputs draws values that float32 holds exactly. A tenth of the bias is -Inf.
func (c *testCase) inputs() (in inputs) {
	rng := rand.New(rand.NewPCG(1, 2))
	normal := func(n int) []float64 {
		x := make([]float64, n)
		for i := range x {
			x[i] = float64(float32(rng.NormFloat64()))
		}
		return x
	}
	queries, keys := c.batch*c.Queries*c.Heads, c.batch*c.keys*c.KeyHeads
	in.q, in.k, in.v, in.dy = normal(queries*c.Dim), normal(keys*c.Dim), normal(keys*c.ValueDim), normal(queries*c.ValueDim)
	if c.sinks {
		in.sinks = normal(c.Heads)
	}
	in.bias = normal(c.biasShape[0] * c.biasShape[1] * c.biasShape[2] * c.biasShape[3])
	for i := range in.bias {
		if rng.IntN(10) == 0 {
			in.bias[i] = math.Inf(-1)
		}
	}
	return in
}

// biasStrides returns the strides of the bias, with 0 for a shared axis.
func (c *testCase) biasStrides() (strides [4]int) {
	for axis, stride := 3, 1; axis >= 0; axis-- {
		if c.biasShape[axis] > 1 {
			strides[axis], stride = stride, stride*c.biasShape[axis]
		}
	}
	return strides
}

// ids returns the segment ids of the keys of sequence b. The queries are the last keys.
func (c *testCase) ids(b int) []float64 {
	ids := make([]float64, c.keys)
	for i := 0; c.id != nil && i < c.keys; i++ {
		ids[i] = float64(c.id(b, i))
	}
	return ids
}

// visibleKeys returns the keys that query s of sequence b attends to, ignoring the bias.
func (c *testCase) visibleKeys(b, s int) (keys []int) {
	ids, self := c.ids(b), c.keys-c.Queries+s
	rank := make([]int, c.keys+1) // the number of earlier tokens that are not padding
	for i, id := range ids {
		if rank[i+1] = rank[i]; id >= 0 {
			rank[i+1]++
		}
	}
	for i, id := range ids {
		distance := max(rank[i]-rank[self], rank[self]-rank[i])
		if id >= 0 && id == ids[self] && (!c.Causal || i <= self) && (c.Window == 0 || distance < c.Window) {
			keys = append(keys, i)
		}
	}
	return keys
}

// reference computes attention and its gradients one score at a time. It also
// returns the weights, as [H, B, S, keys].
func (c *testCase) reference(in inputs) (out outputs, weights []float64) {
	for i, like := range [...][]float64{in.dy, in.q, in.k, in.v, in.sinks, in.bias} {
		out[i] = make([]float64, len(like))
	}
	y, dq, dk, dv, dSinks, dBias := out[0], out[1], out[2], out[3], out[4], out[5]
	weights = make([]float64, c.Heads*c.batch*c.Queries*c.keys)
	strides := c.biasStrides()
	for query := range c.batch * c.Queries * c.Heads {
		b, s, h := query/c.Heads/c.Queries, query/c.Heads%c.Queries, query%c.Heads
		q, dy := row(in.q, query, c.Dim), row(in.dy, query, c.ValueDim)
		keyRow := func(key int) int { return (b*c.keys+key)*c.KeyHeads + h/(c.Heads/c.KeyHeads) }
		biasAt := func(key int) int { return b*strides[0] + h*strides[1] + s*strides[2] + key*strides[3] }
		// exp returns e to the score, and the derivative of the score by q·k.
		exp := func(key int) (e, slope float64) {
			score, slope := testScale*reference.Dot(q, row(in.k, keyRow(key), c.Dim)), testScale
			if c.softCap != 0 {
				tanh := math.Tanh(score / c.softCap)
				score, slope = c.softCap*tanh, slope*(1-tanh*tanh)
			}
			if len(in.bias) > 0 {
				score += in.bias[biasAt(key)]
			}
			return math.Exp(score), slope
		}

		keys, sum := c.visibleKeys(b, s), 0.0
		for _, key := range keys {
			e, _ := exp(key)
			sum += e
		}
		if sum == 0 {
			continue
		}
		if c.sinks {
			sum += math.Exp(in.sinks[h])
		}
		for _, key := range keys {
			e, _ := exp(key)
			weights[((h*c.batch+b)*c.Queries+s)*c.keys+key] = e / sum
			addScaled(row(y, query, c.ValueDim), e/sum, row(in.v, keyRow(key), c.ValueDim))
			addScaled(row(dv, keyRow(key), c.ValueDim), e/sum, dy)
		}
		mean := reference.Dot(dy, row(y, query, c.ValueDim))
		if c.sinks {
			dSinks[h] -= math.Exp(in.sinks[h]) / sum * mean
		}
		for _, key := range keys {
			e, slope := exp(key)
			dScore := e / sum * (reference.Dot(dy, row(in.v, keyRow(key), c.ValueDim)) - mean)
			addScaled(row(dq, query, c.Dim), dScore*slope, row(in.k, keyRow(key), c.Dim))
			addScaled(row(dk, keyRow(key), c.Dim), dScore*slope, q)
			if len(dBias) > 0 {
				dBias[biasAt(key)] += dScore
			}
		}
	}
	return out, weights
}

func row[T elem.Float](x []T, i, width int) []T { return x[i*width:][:width] }

func addScaled(dst []float64, factor float64, x []float64) {
	for i := range dst {
		dst[i] += factor * x[i]
	}
}

// nans returns an output buffer in which an element that is never written shows.
func nans[T elem.Float](n int) []T {
	if n == 0 {
		return nil
	}
	return slices.Repeat([]T{T(math.NaN())}, n)
}

// newProblem returns the test case as the package takes it.
func newProblem[T elem.Float](c *testCase, in inputs) *Problem[T] {
	strides := c.biasStrides()
	p := &Problem[T]{
		Sizes: c.Sizes, Band: c.Band, Q: reference.Convert[T](in.q), Scale: testScale, Cap: T(c.softCap), Sinks: reference.Convert[T](in.sinks),
		Bias: Bias[T]{reference.Convert[T](in.bias), strides[0], strides[1], strides[2], strides[3]},
	}
	for b := range c.batch {
		k, v := reference.Convert[T](row(in.k, b, len(in.k)/c.batch)), reference.Convert[T](row(in.v, b, len(in.v)/c.batch))
		s := Sequence[T]{Keys: c.keys, K: Interleaved(k, c.KeyHeads, c.Dim), V: Interleaved(v, c.KeyHeads, c.ValueDim)}
		if c.id != nil {
			s.KeyIDs = c.ids(b)
			s.QueryIDs = s.KeyIDs[c.keys-c.Queries:]
		}
		p.Sequences = append(p.Sequences, s)
	}
	return p
}

// compute runs Forward and Backward. If save is set, Backward is given the result and
// the softmax statistics of Forward.
func compute[T elem.Float](c *testCase, in inputs, save bool) (out outputs) {
	p, y := newProblem[T](c, in), nans[T](len(in.dy))
	if save {
		p.Saved, p.Result = nans[T](c.batch*c.Queries*c.Heads*SavedPerHead), y
	}
	Forward(y, p)
	d := Gradients[T]{nans[T](len(in.q)), nans[T](len(in.k)), nans[T](len(in.v)), nans[T](len(in.sinks)), nans[T](len(in.bias))}
	Backward(d, reference.Convert[T](in.dy), p)
	for i, x := range [...][]T{y, d.Q, d.K, d.V, d.Sinks, d.Bias} {
		out[i] = reference.Convert[float64](x)
	}
	return out
}
