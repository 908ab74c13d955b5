package attention

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/sdpa"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A span is the half-open range of indices [from, to).
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

// A kvBuffer stores one kind of data for the cached tokens of a sequence: keys, values or
// bookkeeping. Its layout is [rows, slots, slotBytes], with a slot for each token. Keys and
// values have a row for each head, and the others a single row.
//
// It holds raw bytes, so that growing and editing a cache works alike for every dtype and
// storage format.
type kvBuffer struct {
	rows, slots, slotBytes int
	data                   []byte
}

// at returns the bytes in some slots of a row.
func (b *kvBuffer) at(row int, slots span) []byte {
	return b.data[(row*b.slots+slots.from)*b.slotBytes : (row*b.slots+slots.to)*b.slotBytes]
}

// allocate sets the number of slots in each row. Their content is then undefined, unless
// that number is unchanged.
func (b *kvBuffer) allocate(slots int) {
	if b.slots = slots; b.rows*slots*b.slotBytes != len(b.data) {
		b.data = make([]byte, b.rows*slots*b.slotBytes)
	}
}

// copyFrom copies the given slots of each row of src into b, starting at slot. src may be b.
func (b *kvBuffer) copyFrom(slot int, src *kvBuffer, slots span) {
	for row := range b.rows {
		copy(b.at(row, span{slot, b.slots}), src.at(row, slots))
	}
}

// elements returns some slots of a row as numbers, without copying.
func elements[E int | float64](b *kvBuffer, row int, slots span) []E {
	return elem.Cast[E](b.at(row, slots))
}

// rowsOf returns the key or value vectors of one head, starting at slot.
func rowsOf[T elem.Float](b *kvBuffer, format elem.Format, head, slot int) vecmath.Rows[T] {
	width := b.slotBytes / elem.StoredSize[T](format)
	return vecmath.Rows[T]{Data: b.data[(head*b.slots+slot)*b.slotBytes:], Format: format, Width: width, Stride: width}
}

// headsOf returns the used slots of a sequence's keys or values, as sdpa reads them.
func headsOf[T elem.Float](s *sequence, buffer *kvBuffer) sdpa.Heads[T] {
	first := rowsOf[T](buffer, s.format, 0, s.used.from)
	return sdpa.Heads[T]{Rows: first, HeadStride: buffer.slots * first.Width}
}

// storeToken stores one row of x, which is [tokens, heads*width], in a slot of each head.
func storeToken[T elem.Float](b *kvBuffer, format elem.Format, slot int, x []T, row int) {
	for head := range b.rows {
		dst := rowsOf[T](b, format, head, slot)
		dst.Store(x[(row*b.rows+head)*dst.Width:][:dst.Width])
	}
}
