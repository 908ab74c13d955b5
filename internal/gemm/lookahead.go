package gemm

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// A pace under minPace takes longer than memory does. One over maxPace makes the
// kernel's inner loop too long for its end to be predicted.
const minPace, maxPace = 2, 16

// A lookahead has a kernel fetch the operands that are packed next, two cache
// lines at a time between its multiply-adds. That hides the wait for memory, where
// a burst of prefetches would stall the core. The kernels know this layout.
type lookahead struct {
	pace int  // terms of a tile's sums for each fetch
	a, b walk // b goes on when a has ended
}

// A walk is what remains to be fetched of a block. Its sizes are in bytes.
type walk struct {
	row                         uintptr
	offset, width, stride, rows int
}

func walkOver[T elem.Float](m Matrix[T]) walk {
	size := sizeOf[T]()
	w := walk{row: uintptr(unsafe.Pointer(m.first)), offset: 0, width: m.cols * size, stride: m.stride * size, rows: m.rows}
	if (w.row|uintptr(w.stride))%cacheLine != 0 {
		w.width += cacheLine - 1 // a row may reach into one line more
	}
	return w
}

func (w *walk) fetches() int { return w.rows * parts(w.width, 2*cacheLine) }

// spread sets the pace for the first of some bands, each of the given number of
// terms. It fetches all of a, and its share of b.
func (l *lookahead) spread(terms, bands int) {
	l.pace = max(minPace, min(maxPace, terms/(1+l.a.fetches()+l.b.fetches()/bands)))
}
