// Package table builds and caches the cosines and sines of a list of positions.
package table

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

const (
	// anglesPerRange is the number of entries that a thread computes at a time.
	anglesPerRange = 1024
	// padding rounds the entries up to whole cache lines and whole vectors.
	padding = 16
)

// A Spec has everything needed to compute cosines and sines from positions.
// The variants of RoPE differ only in this.
type Spec struct {
	Freq   []float64 // of each pair
	Factor float64   // the attention factor
	Axes   int       // how many positions a token has
	AxisOf []int     // which of them each pair rotates by; nil means the first
}

func (s *Spec) equal(t *Spec) bool {
	return s.Factor == t.Factor && s.Axes == t.Axes &&
		dense.Float64s(s.Freq).Equal(dense.Float64s(t.Freq)) && dense.Ints(s.AxisOf).Equal(dense.Ints(t.AxisOf))
}

// A Table holds Factor·cos t and Factor·sin t for each token and pair. The cache
// looks it up by the values of its spec and positions, so a cached table has the
// same bits as a new one would.
type Table struct {
	Cos, Sin []byte // [tokens, pairs] in the cache's type, and then padding
	storage  []byte

	cache      *Cache
	spec       Spec          // a copy, with its own slices
	hugeAngles bool          // the spec can give an angle beyond vecmath.MaxAngle
	positions  dense.Numbers // empty while the table is invalid
	at         []float64     // the positions as floats, in the shape [axes, tokens]

	lease    lease
	users    atomic.Int32
	lastUsed atomic.Uint64
	reused   atomic.Bool
}

// size returns the bytes that the table holds on to.
func (t *Table) size() int {
	return cap(t.storage) + t.positions.Size() + 8*(cap(t.at)+cap(t.spec.Freq)+cap(t.spec.AxisOf))
}

// update makes t the table for the positions, and reuses its storage if it can.
func (t *Table) update(c *Cache, s *Spec, positions dense.Numbers) (err error) {
	if own := &t.spec; t.cache != c || !own.equal(s) {
		*own = Spec{append(own.Freq[:0], s.Freq...), s.Factor, s.Axes, append(own.AxisOf[:0], s.AxisOf...)}
		t.cache = c
		t.hugeAngles = slices.ContainsFunc(s.Freq, func(f float64) bool { return math.Abs(f) > vecmath.MaxAngle/dense.MaxPosition })
	} else if t.positions.Equal(positions) {
		return nil
	}
	t.positions.Set(dense.Numbers{})
	if t.at, err = positions.Positions(t.at); err != nil {
		return err
	}
	t.positions.Set(positions)

	entries := (len(t.at)/s.Axes*len(s.Freq) + padding - 1) &^ (padding - 1)
	bytes := entries * c.EntryBytes
	if cap(t.storage) < 2*bytes {
		t.storage = make([]byte, 2*bytes)
	}
	t.Cos, t.Sin = t.storage[:bytes], t.storage[bytes:2*bytes]
	parallel.DoRanges((*fillTask)(t), entries, anglesPerRange, time.Duration(entries))
	return nil
}

// A fillTask computes a table's entries on several threads.
type fillTask Table

// RunRange implements parallel.RangeTask.
func (t *fillTask) RunRange(r parallel.Range) {
	angles, loan := pool.Borrow[float64](r.To - r.From)
	t.spec.angles(angles, t.at, r.From)
	if t.cache.EntryBytes == 4 {
		fill[float32](t, r, angles)
	} else {
		fill[float64](t, r, angles)
	}
	loan.Release()
}

func fill[T elem.Float](t *fillTask, r parallel.Range, angles []float64) {
	vecmath.SinCos(elem.Cast[T](t.Cos)[r.From:r.To], elem.Cast[T](t.Sin)[r.From:r.To], angles, t.spec.Factor, t.hugeAngles)
}

// angles fills dst with the angles of a table from entry start on, and with
// zeros past its end.
func (s *Spec) angles(dst, positions []float64, start int) {
	rows := len(positions) / s.Axes
	row, pair := start/len(s.Freq), start%len(s.Freq)
	for ; len(dst) > 0 && row < rows; row, pair = row+1, 0 {
		freq := s.Freq[pair:min(len(s.Freq), pair+len(dst))]
		out := dst[:len(freq)]
		if len(s.AxisOf) == 0 {
			p := positions[row]
			for i, f := range freq {
				out[i] = p * f
			}
		} else {
			for i, axis := range s.AxisOf[pair:][:len(freq)] {
				out[i] = positions[axis*rows+row] * freq[i]
			}
		}
		dst = dst[len(freq):]
	}
	clear(dst)
}
