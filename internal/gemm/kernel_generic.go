package gemm

import (
	"sync"
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/half"
)

const genericWidth = 8

// generic returns the kernels in plain Go, which work everywhere.
func generic[T elem.Float]() kernels[T] {
	return kernels[T]{
		full:      multiplier[T]{height: 4, width: genericWidth, panelBytes: 128 << 10, product: productGeneric[T], dots: dotsGeneric[T]},
		dotsHalf:  halfKernels[T]{elem.Float16: dotsHalfGeneric[T](float16Values), elem.BFloat16: dotsHalfGeneric[T](bfloat16Values)},
		copy:      copyGeneric[T],
		transpose: transposeGeneric[T],
	}
}

// advance returns the address n elements after p.
func advance[E any](p *E, n int) *E {
	return (*E)(unsafe.Add(unsafe.Pointer(p), n*int(unsafe.Sizeof(*p))))
}

// store scales sums and adds them to a row of C, or overwrites it.
func store[T elem.Float](c *T, alpha T, add bool, sums ...T) {
	row := unsafe.Slice(c, len(sums))
	for j, sum := range sums {
		if add {
			row[j] += alpha * sum
		} else {
			row[j] = alpha * sum
		}
	}
}

func productGeneric[T elem.Float](c *T, cRow int, a *T, aRow, aCol int, b *T, bRow, bStrip, m, n, k int, alpha T, add bool, _ *int) {
	whole := n - n%genericWidth
	for i := range m {
		x := advance(a, i*aRow)
		for j := 0; j < whole; j += genericWidth {
			strip := advance(b, j/genericWidth*bStrip)
			var s0, s1, s2, s3, s4, s5, s6, s7 T
			for l := range k {
				f, y := *advance(x, l*aCol), (*[genericWidth]T)(unsafe.Pointer(advance(strip, l*bRow)))
				s0, s1, s2, s3 = s0+f*y[0], s1+f*y[1], s2+f*y[2], s3+f*y[3]
				s4, s5, s6, s7 = s4+f*y[4], s5+f*y[5], s6+f*y[6], s7+f*y[7]
			}
			store(advance(c, i*cRow+j), alpha, add, s0, s1, s2, s3, s4, s5, s6, s7)
		}
		for j := whole; j < n; j++ {
			column := advance(b, whole/genericWidth*bStrip+j-whole)
			var sum T
			for l := range k {
				sum += *advance(x, l*aCol) * *advance(column, l*bRow)
			}
			store(advance(c, i*cRow+j), alpha, add, sum)
		}
	}
}

func dotsGeneric[T elem.Float](c *T, cRow int, a *T, aRow int, b *T, bRow, m, n, k int, alpha T, add bool) {
	for j := range n {
		for i := range m {
			x, y := unsafe.Slice(advance(a, i*aRow), k), unsafe.Slice(advance(b, j*bRow), k)
			var s0, s1, s2, s3 T
			for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
				s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
			}
			for l, f := range x {
				s0 += f * y[l]
			}
			store(advance(c, i*cRow+j), alpha, add, (s0+s1)+(s2+s3))
		}
	}
}

// In Go, looking up a 16-bit float is faster than converting it. Each table is built
// when it is first needed.
var (
	float16Values  = sync.OnceValue(valuesOf[half.Float16])
	bfloat16Values = sync.OnceValue(valuesOf[half.BFloat16])
)

type halfTable [1 << 16]float32

func valuesOf[H half.Float]() *halfTable {
	var table halfTable
	for bits := range table {
		table[bits] = H(bits).Float32()
	}
	return &table
}

func dotsHalfGeneric[T elem.Float](table func() *halfTable) dotsKernel[T, uint16] {
	return func(c *T, cRow int, a *T, aRow int, b *uint16, bRow, m, n, k int, alpha T, add bool) {
		for j := range n {
			for i := range m {
				sum := dotHalf(unsafe.Slice(advance(a, i*aRow), k), unsafe.Slice(advance(b, j*bRow), k), table())
				store(advance(c, i*cRow+j), alpha, add, sum)
			}
		}
	}
}

// dotHalf takes slices whose length is a multiple of 4.
func dotHalf[T elem.Float](x []T, y []uint16, values *halfTable) T {
	var s0, s1, s2, s3 T
	for l := 0; l < len(x)-3 && l < len(y)-3; l += 4 {
		s0, s1 = s0+x[l]*T(values[y[l]]), s1+x[l+1]*T(values[y[l+1]])
		s2, s3 = s2+x[l+2]*T(values[y[l+2]]), s3+x[l+3]*T(values[y[l+3]])
	}
	return (s0 + s1) + (s2 + s3)
}

func copyGeneric[T elem.Float](dst *T, dstRow int, src *T, srcRow, rows, cols int) {
	for i := range rows {
		copy(unsafe.Slice(advance(dst, i*dstRow), cols), unsafe.Slice(advance(src, i*srcRow), cols))
	}
}

// transposeGeneric takes any sizes. Its inner loop runs along the rows of dst, unless
// those are short.
func transposeGeneric[T elem.Float](dst *T, dstRow int, src *T, srcRow, rows, cols int) {
	const piece = 64 // elements of a line, so that their cache lines last for the next
	lines, length := cols, rows
	dstLine, dstStep, srcLine, srcStep := dstRow, 1, 1, srcRow
	if rows < min(cols, transposeSide) {
		lines, length = rows, cols
		dstLine, dstStep, srcLine, srcStep = dstStep, dstLine, srcStep, srcLine
	}
	for at := 0; at < length; at += piece {
		for line := range lines {
			copyStrided(advance(dst, line*dstLine+at*dstStep), dstStep, advance(src, line*srcLine+at*srcStep), srcStep, min(piece, length-at))
		}
	}
}

// copyStrided does dst[i*dstStep] = src[i*srcStep] for i < n, which must be positive.
func copyStrided[T elem.Float](dst *T, dstStep int, src *T, srcStep, n int) {
	to, from := unsafe.Pointer(dst), unsafe.Pointer(src)
	d, s := dstStep*int(unsafe.Sizeof(*dst)), srcStep*int(unsafe.Sizeof(*src))
	for ; n > 4; n -= 4 {
		*(*T)(to) = *(*T)(from)
		*(*T)(unsafe.Add(to, d)) = *(*T)(unsafe.Add(from, s))
		to, from = unsafe.Add(to, 2*d), unsafe.Add(from, 2*s)
		*(*T)(to) = *(*T)(from)
		*(*T)(unsafe.Add(to, d)) = *(*T)(unsafe.Add(from, s))
		to, from = unsafe.Add(to, 2*d), unsafe.Add(from, 2*s)
	}
	for i := range n {
		*(*T)(unsafe.Add(to, i*d)) = *(*T)(unsafe.Add(from, i*s))
	}
}
