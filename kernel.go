package rope

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
	"github.com/gorgonia-rope/rope/internal/table"
)

// Kernel returns the instruction set that the rotation runs on: "avx512",
// "avx2", "neon" or "generic". The build tags purego and noasm select the last.
func Kernel() string { return string(isa.Best()) }

// A kernelSet has the kernels of one instruction set, for each type of element.
type kernelSet struct{ f32, f64, f16, bf16 kernels }

var best = kernelsFor(isa.Best())

func kernelsOf[T elem.Float]() *kernels {
	if elem.IsFloat32[T]() {
		return &best.f32
	}
	return &best.f64
}

// kernels are the inner loops for one instruction set and element type. Only they
// depend on the type: the rest of the package handles a tensor as bytes.
type kernels struct {
	rotate, tableGrad rowKernels   // 16-bit floats are not rotated in graphs, and have no tableGrad
	size              int          // of an element, in bytes
	tables            *table.Cache // has tables of the type that the kernels compute in

	nearSpan    int // the largest span that the near kernels take, besides a span of 1
	vectorBytes int // 0 for plain Go and NEON
}

// streams reports whether the rotation can bypass the cache.
func (k *kernels) streams() bool { return k.vectorBytes > 0 && k.size >= 4 }

// work returns the size in bytes of a tensor after widening to the type that the kernels
// compute in.
func (k *kernels) work(bytes int) int { return bytes * (k.tables.EntryBytes / k.size) }

// cost estimates one core's time for a tensor, at a nanosecond for each vector.
func (k *kernels) cost(bytes int) time.Duration {
	return time.Duration(k.work(bytes) / max(k.vectorBytes, 16))
}

// rowKernels are two kernels for one job. Which one runs depends on the span, the
// distance between the two channels of a pair. The near kernel has both channels in
// one vector register, and takes a span of 1 or a power of two up to nearSpan. The far
// kernel loads them into two registers, and takes any span that equals the number of pairs.
type rowKernels struct{ near, far rowKernel }

// A rowKernel visits [repeats, tokens, heads] heads in out and in, with the table
// row of each token. The first head's pairs start at index geo.before. See
// rotateGeneric and tableGradGeneric for what it does with them. Every count is
// positive, and assembly checks no length.
type rowKernel func(out, in, cos, sin []byte, geo *geometry, repeats, tokens, heads, pairs int)

// A direction says whether the sine is negated. Its value is the bits that the
// kernels flip in each 32-bit lane.
type direction uint32

const (
	forward  direction = 0
	backward direction = 1 << 31
)

// A geometry holds the kernel arguments that are the same for every tile.
// Distances count elements. Assembly reads the fields by name.
type geometry struct {
	span         int // between the two channels of a pair
	headStride   int
	repeatStride int
	tableStride  int
	// These count the passthrough channels, which are copied and not rotated, on
	// either side of the rotated ones.
	before, after int
	lanes         *lanes // for near kernels
	dir           direction
	// stream asks a rotation to bypass the cache. The rotated channels of out
	// must then be whole, aligned vectors.
	stream bool
}

// lanes are the shuffles that a near kernel needs for one span and element type,
// as indices of 32-bit lanes. A narrower vector uses the leading entries.
type lanes struct {
	partner [16]uint32 // swaps the two channels of each pair
	spread  [16]uint32 // puts a table entry under both channels of its pair
	collect [16]uint32 // packs the first channel of each pair into the low half
	first   [16]uint32 // not an index: the sign bit of the first channel of each pair
}

// nearLanes[t][s] is for float32 if t is 0, for float64 if it is 1, and for a span of 2^s.
var nearLanes = func() (all [2][4]lanes) {
	for words := 1; words <= 2; words++ {
		for shift := range all[words-1] {
			l, span := &all[words-1][shift], 1<<shift
			for lane := range l.partner {
				channel, word := lane/words, lane%words
				pair := channel/(2*span)*span + channel%span
				l.partner[lane] = uint32((channel^span)*words + word)
				l.spread[lane] = uint32(pair*words + word)
				if channel&span == 0 {
					l.collect[pair*words+word] = uint32(lane)
					if word == words-1 {
						l.first[lane] = 1 << 31
					}
				}
			}
		}
	}
	return all
}()
