package pool

import (
	"math/bits"
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// CacheLine is the size of a cache line in bytes, and of the widest vector.
const CacheLine = 64

// Aligned returns the part of s from its first cache line on.
func Aligned[E any](s []E) []E { return elem.Cast[E](elem.Cast[byte](s)[-elem.Address(s)%CacheLine:]) }

// A Loan is borrowed memory. Its zero value stands for none.
type Loan struct {
	buffer *[]byte
	class  int
}

// buffers has one class for sizes below 1 MiB, and one for each doubling from there. If all
// shared one class, every buffer would grow to the size of the largest loan.
var buffers [bits.UintSize]Of[[]byte]

// Borrow returns n uninitialised elements that start on a cache line. They are valid until
// the loan is released. E must not contain pointers.
func Borrow[E any](n int) ([]E, Loan) {
	size := n*int(unsafe.Sizeof(*new(E))) + CacheLine
	class := bits.Len(uint(size) >> 20)
	buffer := buffers[class].Get()
	return elem.Cast[E](Aligned(Resize(buffer, size)))[:n:n], Loan{buffer, class}
}

// OrBorrow returns s, or n borrowed elements if s is empty.
func OrBorrow[E any](s []E, n int) ([]E, Loan) {
	if len(s) == 0 {
		return Borrow[E](n)
	}
	return s, Loan{}
}

// Release gives the memory back.
func (l Loan) Release() {
	if l.buffer != nil {
		buffers[l.class].Put(l.buffer)
	}
}
