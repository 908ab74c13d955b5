package loop

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// reduce fills dst with the result of a Reduce starting at index from.
func (b *block[T]) reduce(in *instruction, dst []T, from int) {
	if in.Inner == 1 {
		reduceRows(in.Binary, dst, b.read(in, 0, from*in.Count, len(dst)*in.Count))
		return
	}
	// Adding subtotals of some rows rounds far less than adding every row to one sum.
	group := max(minGroupRows, int(math.Sqrt(float64(in.Count))))
	for len(dst) > 0 {
		col := from % in.Inner
		first, n := (from-col)*in.Count+col, min(len(dst), in.Inner-col)
		b.reduceGroup(in, dst[:n], first, min(group, in.Count))
		for row := group; row < in.Count; row += group {
			subtotal := b.register(1)[:n]
			b.reduceGroup(in, subtotal, first+row*in.Inner, min(group, in.Count-row))
			vecmath.Combine(in.Binary, dst[:n], dst[:n], subtotal)
		}
		dst, from = dst[n:], from+n
	}
}

// minGroupRows is the least number of rows in a subtotal.
const minGroupRows = 128

// reduceGroup reduces len(dst) columns of some rows of the operand, which start at element first.
func (b *block[T]) reduceGroup(in *instruction, dst []T, first, rows int) {
	if len(dst) == in.Inner {
		reduceColumns(in.Binary, dst, b.read(in, 0, first, rows*in.Inner))
		return
	}
	copy(dst, b.read(in, 0, first, len(dst)))
	for row := 1; row < rows; row++ {
		vecmath.Combine(in.Binary, dst, dst, b.read(in, 0, first+row*in.Inner, len(dst)))
	}
}

// accumulate combines the rows of x into the partial result of the block's range.
func (b *block[T]) accumulate(in *instruction, x []T) {
	partial := b.loop.partials[in.partials+b.within.Index*in.Inner:][:in.Inner]
	if b.from == b.within.From {
		reduceColumns(in.Binary, partial, x)
		return
	}
	if len(x) > in.Inner {
		subtotal := b.register(1)[:in.Inner]
		reduceColumns(in.Binary, subtotal, x)
		x = subtotal
	}
	vecmath.Combine(in.Binary, partial, partial, x)
}

// reduceRows sets dst[i] to the sum or the maximum of row i of x.
func reduceRows[T elem.Float](f vecmath.Binary, dst, x []T) {
	if f == vecmath.OpAdd {
		vecmath.SumRows(dst, x)
	} else {
		vecmath.MaxRows(dst, x)
	}
}

// reduceColumns sets dst[i] to the sum or the maximum of column i of x.
func reduceColumns[T elem.Float](f vecmath.Binary, dst, x []T) {
	if len(dst) == 1 {
		reduceRows(f, dst, x)
		return
	}
	switch rest := x[copy(dst, x):]; {
	case len(rest) == 0:
	case f == vecmath.OpAdd:
		vecmath.SumColumns(dst, rest)
	default:
		vecmath.MaxColumns(dst, rest)
	}
}
