package program

import (
	"fmt"
	"time"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// This file gives vector kernels and threads to the stock ops of which residual
// connections, losses and broadcasts are made.

// A runner computes one step.
type runner interface{ run(*Program, *step) error }

// forFloats chooses by the dtype of s, which is float32 or float64.
func forFloats[F any](s *slot, for32, for64 F) F {
	if s.dtype == tensor.Float32 {
		return for32
	}
	return for64
}

// piece is the number of elements that a thread takes at a time.
const piece = 8192

func pieces(elements int) int { return (elements + piece - 1) / piece }

// share runs the items of a task that passes over the operand or result s.
func share(task parallel.Task, items int, s *slot) {
	const bytesPerNanosecond = 32
	parallel.Do(task, items, time.Duration(s.size()/bytesPerNanosecond))
}

// A zip is gorgonia.Add or HadamardProd on operands of one size.
type zip[T dense.Float] struct {
	kernel    func(dst, a, b []T)
	dst, a, b []T
}

func newZip[T dense.Float](isSum bool) runner {
	if isSum {
		return &zip[T]{kernel: vecmath.Add[T]}
	}
	return &zip[T]{kernel: vecmath.Mul[T]}
}

func (z *zip[T]) run(p *Program, st *step) error {
	z.dst, z.a, z.b = dense.Cast[T](p.output(st.out[0])), floatsIn[T](st.in[0]), floatsIn[T](st.in[1])
	share(z, pieces(len(z.dst)), st.out[0])
	z.dst, z.a, z.b = nil, nil, nil
	return nil
}

func (z *zip[T]) Run(item int) {
	from, to := item*piece, min((item+1)*piece, len(z.dst))
	z.kernel(z.dst[from:to], z.a[from:to], z.b[from:to])
}

func floatsIn[T dense.Float](s *slot) []T { return dense.Cast[T](s.data.Bytes()) }

// A sum is gorgonia.Sum of [outer,length,inner] along the middle.
type sum[T dense.Float] struct {
	length, inner int
	parts         []float64 // of a sum of everything
	dst, src      []T
}

func newSum[T dense.Float](st *step, axes []int) runner {
	outer, _, _ := fold(st.in[0].shape, axes[0])
	_, _, inner := fold(st.in[0].shape, axes[len(axes)-1])
	s := &sum[T]{length: st.in[0].size() / st.out[0].size(), inner: inner}
	if outer*inner == 1 {
		s.parts = make([]float64, pieces(s.length))
	}
	return s
}

func (s *sum[T]) run(p *Program, st *step) error {
	s.dst, s.src = dense.Cast[T](p.output(st.out[0])), floatsIn[T](st.in[0])
	if s.parts != nil {
		share(s, len(s.parts), st.in[0])
		s.dst[0] = T(vecmath.Sum(s.parts))
	} else {
		share(s, len(s.dst)/s.inner, st.in[0])
	}
	s.dst, s.src = nil, nil
	return nil
}

func (s *sum[T]) Run(item int) {
	switch size := s.length * s.inner; {
	case s.parts != nil:
		s.parts[item] = vecmath.Sum(s.src[item*piece : min((item+1)*piece, size)])
	case s.inner == 1:
		s.dst[item] = T(vecmath.Sum(s.src[item*size:][:size]))
	default:
		dst, rows := s.dst[item*s.inner:][:s.inner], s.src[item*size:][:size]
		for at := copy(dst, rows); at < size; at += s.inner {
			vecmath.Add(dst, dst, rows[at:][:s.inner])
		}
	}
}

// A repeat copies each stretch of inner elements so many times. Broadcasts and
// the gradient of a sum have one for each axis.
type repeat[T dense.Float] struct {
	times, inner int
	uniform      bool // every element is the same
	dst, src     []T
}

func newRepeat[T dense.Float](st *step, axis int) runner {
	r := &repeat[T]{times: st.out[0].size() / st.in[0].size(), inner: 1, uniform: isUniform(st.node)}
	if axis < len(st.in[0].shape) {
		_, _, r.inner = fold(st.in[0].shape, axis)
	}
	return r
}

func isUniform(n *gorgonia.Node) bool {
	kind, _ := graph.Stock(n)
	return n.DataSize() <= 1 || kind == "repeatOp" && isUniform(introspect.Operands(n)[0])
}

func (r *repeat[T]) run(p *Program, st *step) error {
	if times := floatsIn[T](st.in[1]); len(times) != 1 || times[0] != T(r.times) {
		return runDo(p, st) // it repeats by the size of a value that is unlike its node
	}
	r.dst, r.src = dense.Cast[T](p.output(st.out[0])), floatsIn[T](st.in[0])
	if r.uniform {
		share(r, pieces(len(r.dst)), st.out[0])
	} else {
		share(r, len(r.src)/r.inner, st.out[0])
	}
	r.dst, r.src = nil, nil
	return nil
}

func (r *repeat[T]) Run(item int) {
	if size := r.times * r.inner; r.uniform {
		tile(r.dst[item*piece:min((item+1)*piece, len(r.dst))], r.src[:1])
	} else {
		tile(r.dst[item*size:][:size], r.src[item*r.inner:][:r.inner])
	}
}

// tile fills dst with copies of pattern.
func tile[T dense.Float](dst, pattern []T) {
	for n := copy(dst, pattern); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}

// A size is gorgonia.SizeOf an axis.
type size int

func (axis size) run(p *Program, st *step) error {
	shape := st.in[0].shape
	if axis < 0 || int(axis) >= len(shape) {
		return fmt.Errorf("its axis is outside shape %v", shape)
	}
	forFloats(st.out[0], store[float32], store[float64])(p.output(st.out[0]), shape[axis])
	return nil
}

func store[T dense.Float](dst []byte, n int) { dense.Cast[T](dst)[0] = T(n) }
