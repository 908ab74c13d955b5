package vecmath

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/half"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// Rows is a matrix of many rows, such as cached keys or values. Its methods read it
// in place, in one pass.
type Rows[T elem.Float] struct {
	Data          []byte // from the first row on
	Format        elem.Format
	Width, Stride int // in elements
}

// Skip returns the rows that start n elements later.
func (r Rows[T]) Skip(n int) Rows[T] {
	r.Data = r.Data[n*elem.StoredSize[T](r.Format):]
	return r
}

// Load sets dst to the first len(dst) elements. Those may span several rows only if
// Stride equals Width.
func (r Rows[T]) Load(dst []T) {
	size := elem.StoredSize[T](r.Format)
	src := r.Data[: len(dst)*size : len(r.Data)]
	if r.Format == elem.Plain {
		copy(dst, elem.Cast[T](src))
		return
	}
	for at := 0; at < len(dst); at += chunkSize {
		active[T]().widen(dst[at:], src[at*size:], int(r.Format), len(chunk(dst, at)))
	}
}

// Store is the reverse of Load. It rounds to float32, and then to nearest even.
func (r Rows[T]) Store(src []T) {
	switch r.Format {
	case elem.Plain:
		copy(elem.Cast[T](r.Data)[:len(src)], src)
	case elem.Float16:
		half.Narrow(elem.Cast[half.Float16](r.Data)[:len(src)], src)
	case elem.BFloat16:
		half.Narrow(elem.Cast[half.BFloat16](r.Data)[:len(src)], src)
	}
}

const (
	// Together is how many vectors a kernel takes at once, unless there is only one.
	// The number of rows in a call of the dots kernel is also a multiple of it.
	Together = 4
	// blockBytes is about how much a kernel call reads. The kernel also prefetches
	// the next block, and the two fit in the L1 cache.
	blockBytes = 4096
)

// Dots sets scores[i*lanes+j] to scale times the dot product of row i and vector
// j, for the first count rows. x holds one vector of the rows' width, or a multiple
// of Together.
func (r Rows[T]) Dots(scores, x []T, lanes, count int, scale T) {
	vectors := len(x) / r.Width
	r.mustHold(count, vectors, lanes, len(scores))
	k, size, stride, block := active[T](), elem.Size[T](), r.Stride*elem.StoredSize[T](r.Format), r.block()
	for first := 0; first < count; {
		n := min(count-first, block) / Together * Together
		rows, rowStride, scoreStride := n, stride, lanes*size
		if n == 0 { // fewer than Together are left: repeat one row, with strides of 0
			n, rows, rowStride, scoreStride = 1, Together, 0, 0
		}
		ahead, gap := r.Data[min(first+n, count-1)*stride:], rowStride-r.Width*elem.StoredSize[T](r.Format)
		for j := 0; j < vectors; j += Together {
			k.dots(scores[first*lanes+j:], x[j*r.Width:], r.Data[first*stride:], ahead,
				int(r.Format), min(Together, vectors), rows, r.Width, r.Width*size, rowStride, scoreStride, gap, scale)
		}
		first += n
	}
}

// AddWeighted adds scores[i*lanes+j] times row i to vector j of sums, for the first
// count rows. sums holds one vector of the rows' width, or a multiple of Together.
func (r Rows[T]) AddWeighted(sums, scores []T, lanes, count int) {
	vectors := len(sums) / r.Width
	r.mustHold(count, vectors, lanes, len(scores))
	k, size, stride, block := active[T](), elem.Size[T](), r.Stride*elem.StoredSize[T](r.Format), r.block()
	for first := 0; first < count; first += block {
		ahead := r.Data[min(first+block, count-1)*stride:]
		for j := 0; j < vectors; j += Together {
			k.addWeighted(sums[j*r.Width:], scores[first*lanes+j:], r.Data[first*stride:], ahead,
				int(r.Format), min(Together, vectors), min(block, count-first), r.Width, r.Width*size, stride, lanes*size)
		}
	}
}

// mustHold panics unless count rows exist, and there is room for their scores.
func (r Rows[T]) mustHold(count, vectors, lanes, scores int) {
	if count < 1 || vectors > lanes || vectors > 1 && vectors%Together != 0 || (count-1)*lanes+vectors > scores ||
		((count-1)*r.Stride+r.Width)*elem.StoredSize[T](r.Format) > len(r.Data) {
		panic("vecmath: rows do not fit")
	}
}

// block returns how many rows a kernel call takes.
func (r Rows[T]) block() int {
	return max(blockBytes/(r.Width*elem.StoredSize[T](r.Format)*Together), 4) * Together
}

// Prefetch asks the CPU to load into its cache the given number of rows, starting at
// x. They need not exist.
func Prefetch[T elem.Float](x []T, rows, width, stride int) {
	size := elem.Size[T]()
	active[T]().prefetch(x, rows, (width*size+pool.CacheLine-1)/pool.CacheLine, stride*size)
}

// Finite reports whether x is free of NaN and infinities.
func Finite[T elem.Float](x []T) bool {
	for at := 0; at < len(x); at += chunkSize {
		if active[T]().nonFinite(chunk(x, at)) != 0 {
			return false
		}
	}
	return true
}

// nonFiniteGeneric returns 0 if x is finite, and otherwise NaN.
func nonFiniteGeneric[T elem.Float](x []T) (sum T) {
	for _, e := range x {
		sum += 0 * e
	}
	return sum
}

func widenGeneric[T elem.Float](dst []T, src []byte, format, count int) {
	if elem.Format(format) == elem.Float16 {
		half.Widen(dst, elem.Cast[half.Float16](src)[:count])
	} else {
		half.Widen(dst, elem.Cast[half.BFloat16](src)[:count])
	}
}

// eachPart calls visit on the rows of a kernel call, as T. A row of 16-bit floats is
// widened and visited in parts.
func eachPart[T elem.Float](rows []byte, format, count, width, rowStride int, visit func(i, column int, part []T)) {
	var buffer Row[T]
	for i := range count {
		data := rows[i*rowStride:]
		if elem.Format(format) == elem.Plain {
			visit(i, 0, elem.Cast[T](data)[:width])
			continue
		}
		for column := 0; column < width; column += Columns {
			part := noEscape(buffer[:])[:min(Columns, width-column)]
			widenGeneric(part, data[column*elem.StoredSize[T](elem.Format(format)):], format, len(part))
			visit(i, column, part)
		}
	}
}

// dotsGeneric takes strides in bytes, and a count that is a multiple of Together.
// The last int is the distance from the end of a row to the start of the next.
func dotsGeneric[T elem.Float](scores, x []T, rows, _ []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride, _ int, scale T) {
	size := elem.Size[T]()
	var sums [Together]T
	eachPart(rows, format, count, width, rowStride, func(i, column int, part []T) {
		for j := range vectors {
			var sum T
			for l, e := range x[j*vectorStride/size+column:][:len(part)] {
				sum += e * part[l]
			}
			if sums[j] += sum; column+len(part) == width {
				scores[i*scoreStride/size+j], sums[j] = scale*sums[j], 0
			}
		}
	})
}

func addWeightedGeneric[T elem.Float](sums, scores []T, rows, _ []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride int) {
	size := elem.Size[T]()
	eachPart(rows, format, count, width, rowStride, func(i, column int, part []T) {
		for j := range vectors {
			weight, sum := scores[i*scoreStride/size+j], sums[j*vectorStride/size+column:][:len(part)]
			for l, e := range part {
				sum[l] += weight * e
			}
		}
	})
}
