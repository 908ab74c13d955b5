package main

import (
	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
)

const (
	maxVectors = 4 // vecmath.maxVectors
	// rowSizes are the arguments that dots and mix share. Strides are in bytes.
	rowSizes = "rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride int"
)

var rowKernels = []lanes.Kernel{
	kernel("dots", "(scores, x []float32, "+rowSizes+", scale float32)", eachVariant(dots)),
	kernel("mix", "(sums, scores []float32, "+rowSizes+")", eachVariant(mix)),
	kernel("widen", "(dst []float32, src []byte, format, count int)", widen),
}

func eachVariant(body func(k *lanes.Builder, format lanes.Format, vectors int)) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		k.Cases("format", int(lanes.Float32), int(lanes.BFloat16), func(format int) {
			k.Cases("vectors", 1, maxVectors, func(vectors int) { body(k, lanes.Format(format), vectors) })
		})
	}
}

// spaced returns n places, the first of them s, that are an argument apart.
func spaced(k *lanes.Builder, s lanes.Slice, n int, stride string) []lanes.Slice {
	places := []lanes.Slice{s}
	for len(places) < n {
		next := k.Copy(places[len(places)-1])
		k.Skip(next, k.Word(stride))
		places = append(places, next)
	}
	return places
}

// dots takes as many rows at a time as make up to eight sums, which hides the
// latency of a multiply-add.
func dots(k *lanes.Builder, format lanes.Format, vectors int) {
	height := 4
	if vectors > 2 {
		height = 2
	}
	scores, top, ahead := k.Slice("scores"), k.Slice("rows"), k.Slice("ahead")
	k.Repeat(k.Word("count"), height, func() {
		rows, x := spaced(k, k.Copy(top), height, "rowStride"), spaced(k, k.Slice("x"), vectors, "vectorStride")
		zero, sums := k.Const(0), make([]lanes.Vec, height*vectors)
		for i := range sums {
			sums[i] = k.Var(zero)
		}
		k.Across(k.Word("width"), 2, func(s lanes.Step) {
			for register := range s.Registers {
				var loaded []lanes.Vec
				for _, row := range rows {
					loaded = append(loaded, s.Load(format, row, register))
				}
				for j := range x {
					factor := s.Load(lanes.Float32, x[j], register)
					for i := range rows {
						k.AddProduct(sums[i*vectors+j], loaded[i], factor)
					}
				}
			}
			for _, row := range rows {
				k.SkipBytes(row, s.Bytes(format))
			}
			for _, vector := range x {
				k.SkipBytes(vector, s.Bytes(lanes.Float32))
			}
			k.Prefetch(ahead, height*s.Bytes(format))
		})
		storeDots(k, scores, sums, vectors)
		stride := k.Word("rowStride")
		for range height {
			k.Skip(top, stride)
		}
	})
}

// storeDots finishes the sums of some rows, and moves scores past them.
func storeDots(k *lanes.Builder, scores lanes.Slice, sums []lanes.Vec, vectors int) {
	scale, stride := k.Arg("scale"), k.Word("scoreStride")
	for len(sums) > 0 {
		if vectors > 2 {
			k.StoreFour(scores, k.Mul(k.SumEach([4]lanes.Vec{sums[0], sums[1], sums[2], sums[vectors-1]}), scale))
			k.Skip(scores, stride)
			sums = sums[vectors:]
			continue
		}
		four := k.Mul(k.SumEach([4]lanes.Vec(sums)), scale)
		for lane := range 4 {
			if k.StoreLane(scores, lane%vectors, four, lane); lane%vectors == vectors-1 {
				k.Skip(scores, stride)
			}
		}
		sums = sums[4:]
	}
}

// mix goes down one strip of columns at a time, with its sums in registers.
func mix(k *lanes.Builder, format lanes.Format, vectors int) {
	most := 4
	if (most+1)*vectors >= k.Registers() {
		most = 2
	}
	results, top, ahead := spaced(k, k.Slice("sums"), vectors, "vectorStride"), k.Slice("rows"), k.Slice("ahead")
	k.Across(k.Word("width"), most, func(s lanes.Step) {
		sums := make([][]lanes.Vec, vectors)
		for j := range sums {
			for register := range s.Registers {
				sums[j] = append(sums[j], s.Load(lanes.Float32, results[j], register))
			}
		}
		row, scores, rowStride, scoreStride := k.Copy(top), k.Slice("scores"), k.Word("rowStride"), k.Word("scoreStride")
		k.Repeat(k.Word("count"), 1, func() {
			var weights []lanes.Vec
			for j := range vectors {
				weights = append(weights, k.SplatAt(scores, j))
			}
			for register := range s.Registers {
				values := s.Load(format, row, register)
				for j, weight := range weights {
					k.AddProduct(sums[j][register], values, weight)
				}
			}
			k.Prefetch(ahead, s.Bytes(format))
			k.Skip(row, rowStride)
			k.Skip(scores, scoreStride)
		})
		for j, result := range results {
			for register, sum := range sums[j] {
				s.Store(result, register, sum)
			}
			k.SkipBytes(result, s.Bytes(lanes.Float32))
		}
		k.SkipBytes(top, s.Bytes(format))
	})
}

func widen(k *lanes.Builder) {
	k.Cases("format", int(lanes.Float16), int(lanes.BFloat16), func(format int) {
		dst, src := k.Slice("dst"), k.Slice("src")
		k.Across(k.Word("count"), 2, func(s lanes.Step) {
			for register := range s.Registers {
				s.Store(dst, register, s.Load(lanes.Format(format), src, register))
			}
			k.SkipBytes(dst, s.Bytes(lanes.Float32))
			k.SkipBytes(src, s.Bytes(lanes.Format(format)))
		})
	})
}
