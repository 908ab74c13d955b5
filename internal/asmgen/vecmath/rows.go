package main

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
	"github.com/gorgonia-rope/rope/internal/elem"
)

const (
	together = 4 // vecmath.Together
	// rowSizes are the arguments that dots and addWeighted share. Strides are in bytes.
	rowSizes = "rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride int"
)

var rowKernels = []lanes.Kernel{
	kernel("dots", "(scores, x []float32, "+rowSizes+", gap int, scale float32)", eachVariant(dots)),
	kernel("addWeighted", "(sums, scores []float32, "+rowSizes+")", eachVariant(addWeighted)),
	kernel("prefetch", "(rows []float32, count, lines, stride int)", prefetch),
	kernel("nonFinite", "(x []T) T", nonFinite),
	kernel("widen", "(dst []float32, src []byte, format, count int)", widen),
}

func eachVariant(body func(k *lanes.Builder, format elem.Format, vectors int)) func(*lanes.Builder) {
	return func(k *lanes.Builder) {
		k.Cases("format", func(format int) {
			k.Cases("vectors", func(vectors int) { body(k, elem.Format(format), vectors) }, 1, together)
		}, int(elem.Plain), int(elem.Float16), int(elem.BFloat16))
	}
}

// spaced returns n places, the first of them s, separated by the argument named stride.
func spaced(k *lanes.Builder, s lanes.Slice, n int, stride string) []lanes.Slice {
	places := []lanes.Slice{s}
	for len(places) < n {
		next := k.Copy(places[len(places)-1])
		k.Skip(next, k.Word(stride))
		places = append(places, next)
	}
	return places
}

// dots takes several rows at a time, which hides the latency of a multiply-add.
func dots(k *lanes.Builder, format elem.Format, vectors int) {
	height := together
	if height*vectors >= k.Registers() {
		height = 2
	}
	scores, top, ahead := k.Slice("scores"), k.Slice("rows"), k.Slice("ahead")
	k.Repeat(k.Word("count"), height, func() {
		rows, x := spaced(k, top, height, "rowStride"), spaced(k, k.Slice("x"), vectors, "vectorStride")
		zero, sums := k.Const(0), make([]lanes.Vec, height*vectors)
		for i := range sums {
			sums[i] = k.Var(zero)
		}
		k.Across(k.Word("width"), 1, func(s lanes.Step) {
			var loaded []lanes.Vec
			for _, row := range rows {
				loaded = append(loaded, s.Load(format, row, 0))
			}
			for j := range x {
				factor := s.Load(elem.Plain, x[j], 0)
				for i := range rows {
					k.AddProduct(sums[i*vectors+j], loaded[i], factor)
				}
			}
			for _, row := range rows {
				k.SkipBytes(row, s.Bytes(format))
			}
			for _, vector := range x {
				k.SkipBytes(vector, s.Bytes(elem.Plain))
			}
			k.Prefetch(ahead, height*s.Bytes(format))
		})
		storeDots(k, scores, sums, vectors)
		k.Skip(top, k.Word("gap"))
		stride := k.Word("rowStride")
		for range height - 1 {
			k.Skip(top, stride)
		}
	})
}

// storeDots finishes the sums of some rows, and moves scores past them.
func storeDots(k *lanes.Builder, scores lanes.Slice, sums []lanes.Vec, vectors int) {
	scale, stride := k.Arg("scale"), k.Word("scoreStride")
	for group := range slices.Chunk(sums, together) {
		four := k.Mul(k.SumEach([together]lanes.Vec(group)), scale)
		if vectors > 1 {
			k.StoreFour(scores, four)
			k.Skip(scores, stride)
			continue
		}
		for lane := range together {
			k.StoreLane(scores, four, lane)
			k.Skip(scores, stride)
		}
	}
}

// addWeighted goes down one strip of columns at a time, with its sums in registers.
func addWeighted(k *lanes.Builder, format elem.Format, vectors int) {
	most := 4
	if (most+1)*vectors >= k.Registers() {
		most = 2
	}
	results, top, ahead := spaced(k, k.Slice("sums"), vectors, "vectorStride"), k.Slice("rows"), k.Slice("ahead")
	k.Across(k.Word("width"), most, func(s lanes.Step) {
		sums := make([][]lanes.Vec, vectors)
		for j := range sums {
			for register := range s.Registers {
				sums[j] = append(sums[j], s.Load(elem.Plain, results[j], register))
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
			k.SkipBytes(result, s.Bytes(elem.Plain))
		}
		k.SkipBytes(top, s.Bytes(format))
	})
}

func widen(k *lanes.Builder) {
	k.Cases("format", func(format int) {
		dst, src := k.Slice("dst"), k.Slice("src")
		k.Across(k.Word("count"), 2, func(s lanes.Step) {
			for register := range s.Registers {
				s.Store(dst, register, s.Load(elem.Format(format), src, register))
			}
			k.SkipBytes(dst, s.Bytes(elem.Plain))
			k.SkipBytes(src, s.Bytes(elem.Format(format)))
		})
	}, int(elem.Float16), int(elem.BFloat16))
}

func prefetch(k *lanes.Builder) {
	row := k.Slice("rows")
	k.Repeat(k.Word("count"), 1, func() {
		line := k.Copy(row)
		k.Repeat(k.Word("lines"), 1, func() { k.Prefetch(line, 64) })
		k.Skip(row, k.Word("stride"))
	})
}

func nonFinite(k *lanes.Builder) {
	x, zero := k.Slice("x"), k.Const(0)
	sum := k.Var(zero)
	k.Elements(func() { k.Set(sum, k.MulAdd(k.Load(x), zero, sum)) }, x)
	k.Return(k.Reduce(sum, k.Add))
}
