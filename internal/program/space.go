package program

import (
	"slices"

	"github.com/gorgonia-rope/rope/internal/pool"
)

// A space hands out ranges of bytes in a region, which grows as needed.
type space struct {
	size int
	free []byteRange // in order, and not touching
}

type byteRange struct{ from, to int }

// aligned rounds a size up, so that every buffer starts on a cache line.
func aligned(size int) int { return (size + pool.CacheLine - 1) &^ (pool.CacheLine - 1) }

// take returns the offset of size bytes, in the smallest free range that has room.
func (s *space) take(size int) (offset int) {
	size = aligned(size)
	best := -1
	for i, f := range s.free {
		if f.to-f.from >= size && (best < 0 || f.to-f.from < s.free[best].to-s.free[best].from) {
			best = i
		}
	}
	if best < 0 {
		if len(s.free) == 0 || s.free[len(s.free)-1].to < s.size {
			s.free = append(s.free, byteRange{s.size, s.size})
		}
		best = len(s.free) - 1
		s.size = s.free[best].from + size
		s.free[best].to = s.size
	}
	offset = s.free[best].from
	if s.free[best].from += size; s.free[best].from == s.free[best].to {
		s.free = slices.Delete(s.free, best, best+1)
	}
	return offset
}

// release frees a range that take returned, and merges it with its free neighbours.
func (s *space) release(offset, size int) {
	freed := byteRange{offset, offset + aligned(size)}
	from, _ := slices.BinarySearchFunc(s.free, offset, func(f byteRange, offset int) int { return f.from - offset })
	to := from
	if from > 0 && s.free[from-1].to == freed.from {
		from--
		freed.from = s.free[from].from
	}
	if to < len(s.free) && s.free[to].from == freed.to {
		freed.to = s.free[to].to
		to++
	}
	s.free = slices.Replace(s.free, from, to, freed)
}
