package main

import (
	"github.com/gorgonia-rope/rope/internal/asmgen/lanes"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// writeNEON writes the arm64 kernels with package lanes, since avo knows only amd64.
func writeNEON(dir string) error {
	kernels := []lanes.Kernel{
		{Name: "product", Signature: "(" + productParameters.list + ")", Body: neonProduct},
		{Name: "dots", Signature: "(" + dotsParameters.list + ")", Body: func(k *lanes.Builder) { neonDots(k, elem.Plain) }},
		{Name: "transpose", Signature: moveParameters.of(float32s), Body: neonTranspose},
	}
	for _, f := range halfFormats {
		name, p := dotsFor(f)
		kernels = append(kernels, lanes.Kernel{Name: name, Signature: p.of(float32s), Body: func(k *lanes.Builder) { neonDots(k, f) }})
	}
	return lanes.GenerateNEON(dir, kernels)
}

// neonProduct covers C with strips of four vectors, then of two and one, and then of
// single columns. Its main loop takes 35 instructions for 24 multiply-adds.
func neonProduct(k *lanes.Builder) {
	c, b, n := k.Pointer("c"), k.Pointer("b"), k.Word("n")
	cRow, aRow, aCol, bRow := stride(k, "cRow"), stride(k, "aRow"), stride(k, "aCol"), stride(k, "bRow")
	for _, columns := range []int{4 * k.Lanes(), 2 * k.Lanes(), k.Lanes(), 1} {
		k.SetStep(columns)
		k.Repeat(n, columns, func() {
			cTop := k.Copy(c)
			tiles(k, []int{6, 2, 1}, aRow, func(aRows []lanes.Slice) {
				sums, bAt, aAt := zeroSums(k, len(aRows)), k.Copy(b), k.ZeroWord()
				k.Countdown(k.Word("k"), 1, func() {
					row := k.LoadTogether(bAt)
					for i, sum := range sums {
						k.AddScaled(sum, row, aRows[i], aAt)
					}
					k.Skip(bAt, bRow)
					k.Increase(aAt, aCol)
				})
				storeTile(k, func(store func(lanes.Slice, lanes.Vec)) {
					for _, sum := range sums {
						store(cTop, sum)
						k.Skip(cTop, cRow)
					}
				})
			})
			k.Advance(c, columns)
			if columns == 4*k.Lanes() {
				k.Skip(b, stride(k, "bStrip"))
			} else {
				k.Advance(b, columns)
			}
		})
	}
}

// neonDots reads the rows of B in the same order as the amd64 kernel.
func neonDots(k *lanes.Builder, formatOfB elem.Format) {
	c, b, n := k.Pointer("c"), k.Pointer("b"), k.Word("n")
	cRow, aRow := stride(k, "cRow"), stride(k, "aRow")
	sizeInB, steps := k.LaneBits()/8, []int{k.Lanes(), 1}
	if formatOfB != elem.Plain {
		sizeInB, steps = 2, steps[:1] // the depth is a multiple of the lanes
	}
	bRow, apart := k.Times(k.Word("bRow"), sizeInB), k.Quotient(n, streams)
	bApart, cApart := k.MulWords(apart, bRow), k.Times(apart, k.LaneBits()/8)
	k.SetStep(1)
	for _, width := range []int{streams, 1} {
		k.Repeat(n, width, func() {
			cTop := k.Copy(c)
			tiles(k, []int{4, 2, 1}, aRow, func(aRows []lanes.Slice) {
				sums, bRows, depth := zeroSums(k, len(aRows)*width), rowsFrom(k, b, bApart, width), k.Word("k")
				for _, step := range steps {
					k.SetStep(step)
					k.Countdown(depth, step, func() { addDots(k, sums, aRows, bRows, formatOfB) })
				}
				k.SetStep(1)
				storeTile(k, func(store func(lanes.Slice, lanes.Vec)) {
					for i := range aRows {
						for j, cAt := range rowsFrom(k, cTop, cApart, width) {
							store(cAt, k.SumLanes(sums[i*width+j]))
						}
						k.Skip(cTop, cRow)
					}
				})
			})
			k.Skip(b, bRow)
			k.Advance(c, 1)
		})
		for range width - 1 {
			k.Skip(b, bApart)
			k.Skip(c, cApart)
		}
	}
}

// addDots takes one step along the rows, and adds to the sum of each row of A with each of B.
func addDots(k *lanes.Builder, sums []lanes.Vec, aRows, bRows []lanes.Slice, formatOfB elem.Format) {
	fromB := make([]lanes.Vec, len(bRows))
	for j, row := range bRows {
		fromB[j] = k.LoadNext(formatOfB, row)
	}
	for i, row := range aRows {
		fromA := k.LoadNext(elem.Plain, row)
		for j := range fromB {
			k.AddProduct(sums[i*len(bRows)+j], fromA, fromB[j])
		}
	}
}

// neonTranspose moves blocks of 4×4 float32.
func neonTranspose(k *lanes.Builder) {
	const side = 4
	dst, src, dstRow, srcRow := k.Pointer("dst"), k.Pointer("src"), stride(k, "dstRow"), stride(k, "srcRow")
	k.SetStep(side)
	k.Repeat(k.Word("rows"), side, func() {
		from, to := rowsFrom(k, src, srcRow, side), k.Copy(dst)
		k.Skip(src, k.Times(srcRow, side))
		k.Countdown(k.Word("cols"), side, func() {
			var v [side]lanes.Vec
			for i, row := range from {
				v[i] = k.LoadNext(elem.Plain, row)
			}
			for range 2 { // separating even lanes from odd ones, twice, transposes
				even0, odd0 := k.Deinterleave(v[0], v[1])
				even1, odd1 := k.Deinterleave(v[2], v[3])
				v = [side]lanes.Vec{even0, even1, odd0, odd1}
			}
			for _, column := range v {
				k.Store(to, column)
				k.Skip(to, dstRow)
			}
		})
		k.Advance(dst, side)
	})
}

// stride loads an argument that counts elements, in bytes.
func stride(k *lanes.Builder, name string) lanes.Word { return k.Times(k.Word(name), k.LaneBits()/8) }

// rowsFrom returns n new Slices, which start at top and are a stride apart.
func rowsFrom(k *lanes.Builder, top lanes.Slice, stride lanes.Word, n int) []lanes.Slice {
	rows := []lanes.Slice{k.Copy(top)}
	for i := range n - 1 {
		rows = append(rows, k.Offset(rows[i], stride))
	}
	return rows
}

// tiles covers the m rows of A with tiles of the given heights.
func tiles(k *lanes.Builder, heights []int, aRow lanes.Word, body func(aRows []lanes.Slice)) {
	top, left := k.Pointer("a"), k.Word("m")
	for _, height := range heights {
		k.Repeat(left, height, func() {
			rows := rowsFrom(k, top, aRow, height)
			for range height {
				k.Skip(top, aRow)
			}
			body(rows)
		})
	}
}

// zeroSums returns n variables that hold 0.
func zeroSums(k *lanes.Builder, n int) []lanes.Vec {
	zero, sums := k.Const(0), make([]lanes.Vec, n)
	for i := range sums {
		sums[i] = k.Var(zero)
	}
	return sums
}

// storeTile emits body for both values of the argument add. Its store writes alpha·sum
// to C, or adds it.
func storeTile(k *lanes.Builder, body func(store func(c lanes.Slice, sum lanes.Vec))) {
	add, alpha := k.Flag("add"), k.Arg("alpha")
	k.When(add, 0, func() {
		body(func(c lanes.Slice, sum lanes.Vec) { k.Store(c, k.Mul(sum, alpha)) })
	})
	k.When(add, 1, func() {
		body(func(c lanes.Slice, sum lanes.Vec) { k.Store(c, k.MulAdd(sum, alpha, k.LoadTogether(c))) })
	})
}
