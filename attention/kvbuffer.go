package attention

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/sdpa"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A span is the indices from from up to, but not including, to.
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

// A shelf has rows of slots, each of some bytes. It holds bytes so that editing a
// cache is the same for every type.
type shelf struct {
	rows, slots, size int
	data              []byte
}

func (s *shelf) at(row int, slots span) []byte {
	return s.data[(row*s.slots+slots.from)*s.size : (row*s.slots+slots.to)*s.size]
}

// allocate gives each row so many slots, of any content.
func (s *shelf) allocate(slots int) {
	if s.slots = slots; s.rows*slots*s.size != len(s.data) {
		s.data = make([]byte, s.rows*slots*s.size)
	}
}

// copyFrom copies some slots of each row of src, which may be s, to a slot on.
func (s *shelf) copyFrom(slot int, src *shelf, slots span) {
	for row := range s.rows {
		copy(s.at(row, span{slot, s.slots}), src.at(row, slots))
	}
}

// elements returns some slots of a row.
func elements[E int | float64](s *shelf, row int, slots span) []E {
	return dense.Cast[E](s.at(row, slots))
}

// rowsOf returns the vectors of one head from a slot on.
func rowsOf[T dense.Float](s *shelf, format elem.Format, head, slot int) vecmath.Rows[T] {
	width := s.size / elem.Size[T](format)
	return vecmath.Rows[T]{Data: s.data[(head*s.slots+slot)*s.size:], Format: format, Width: width, Stride: width}
}

// headsOf returns the held vectors on one of a sequence's shelves.
func headsOf[T dense.Float](s *sequence, of *shelf) sdpa.Heads[T] {
	first := rowsOf[T](of, s.format, 0, s.held.from)
	return sdpa.Heads[T]{Rows: first, HeadStride: of.slots * first.Width}
}

// put fills a slot of each head from a row of x, which holds the heads side by side.
func put[T dense.Float](s *shelf, format elem.Format, slot int, x []T, row int) {
	for head := range s.rows {
		dst := rowsOf[T](s, format, head, slot)
		dst.Store(x[(row*s.rows+head)*dst.Width:][:dst.Width])
	}
}
