package loop

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// reduce fills dst with the result of a Reduce from element from on.
func (b *block[T]) reduce(in *instruction, dst []T, from int) {
	if in.Inner == 1 {
		reduceRows(in.Binary, dst, b.read(in, 0, from*in.Count, len(dst)*in.Count))
		return
	}
	for len(dst) > 0 {
		col := from % in.Inner
		first, n := (from-col)*in.Count+col, min(len(dst), in.Inner-col)
		if n == in.Inner {
			reduceColumns(in.Binary, dst[:n], b.read(in, 0, first, in.Count*n))
		} else {
			copy(dst, b.read(in, 0, first, n))
			for row := 1; row < in.Count; row++ {
				vecmath.Combine(in.Binary, dst[:n], dst[:n], b.read(in, 0, first+row*in.Inner, n))
			}
		}
		dst, from = dst[n:], from+n
	}
}

// accumulate combines the rows of x into the partial result of the block's range.
func (b *block[T]) accumulate(in *instruction, x []T) {
	partial := b.loop.partials[in.partials+b.within.Index*in.Inner:][:in.Inner]
	switch {
	case b.from == b.within.From:
		reduceColumns(in.Binary, partial, x)
	case in.Inner > 1:
		foldColumns(in.Binary, partial, x)
	default:
		earlier := partial[0]
		if reduceRows(in.Binary, partial, x); in.Binary == vecmath.OpAdd {
			partial[0] += earlier
		} else {
			partial[0] = max(partial[0], earlier)
		}
	}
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
	} else if rest := x[copy(dst, x):]; len(rest) > 0 {
		foldColumns(f, dst, rest)
	}
}

// foldColumns is reduceColumns with dst as one more row.
func foldColumns[T elem.Float](f vecmath.Binary, dst, x []T) {
	if f == vecmath.OpAdd {
		vecmath.SumColumns(dst, x)
	} else {
		vecmath.MaxColumns(dst, x)
	}
}
