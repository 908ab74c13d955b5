package vecmath

import (
	"math"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A Mask decides which elements dropout keeps. It stores no bits: each decision is
// a hash of the seed and the element's index, the same on every CPU and for both
// float types. So any part of a mask can be computed again at any time.
type Mask struct {
	seed      uint64
	threshold uint32  // draws below it are dropped
	factor    float64 // multiplies the elements that are kept
}

// drawBits is the size of a draw. It leaves a sign bit for the comparison.
const drawBits = 31

// NewMask returns a mask that drops each element with probability p, which must
// be from 0 to 1.
func NewMask(p float64, seed uint64) Mask {
	return Mask{seed, uint32(math.Round(p * (1 << drawBits))), 1 / (1 - p)}
}

// Drop sets dst[i] to src[i]/(1-p) if m keeps index first+i, and otherwise to 0.
// dst may be src.
func Drop[T elem.Float](dst, src []T, m Mask, first uint64) {
	mustMatch(dst, src)
	for len(dst) > 0 {
		n := int(min(uint64(len(dst)), chunkSize, 1<<32-first%(1<<32)))
		counter, key := m.stream(first)
		active[T]().drop(dst[:n], src[:n], T(m.factor), counter, key, m.threshold)
		dst, src, first = dst[n:], src[n:], first+uint64(n)
	}
}

// stream returns the arguments of draw for an index. Each run of 2³² indices
// has its own key, and a counter that rises from its own start.
func (m Mask) stream(index uint64) (counter, key uint32) {
	z := SplitMix64(m.seed + (index>>32)*mixStep)
	return uint32(z) + uint32(index), uint32(z >> 32)
}

const mixStep = 0x9e3779b97f4a7c15

// SplitMix64 returns the random number that follows a state (Steele, Lea and Flood, 2014).
func SplitMix64(state uint64) uint64 {
	z := state + mixStep
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// draw hashes a counter with operations that every vector unit has. The key
// enters after the first round, so that no stream is a shifted copy of another.
func draw(counter, key uint32) uint32 {
	x := (counter ^ counter>>16) * 0x85ebca6b
	x += key
	x = (x ^ x>>13) * 0xc2b2ae35
	x = (x ^ x>>16) * 0x9e3779b1
	return x >> (32 - drawBits)
}

func dropGeneric[T elem.Float](dst, src []T, factor T, counter, key, threshold uint32) {
	for i, x := range src {
		dst[i] = 0
		if draw(counter+uint32(i), key) >= threshold {
			dst[i] = x * factor
		}
	}
}
