package rope

import (
	"sync/atomic"
	"time"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// anglesPerItem is how many angles one work item turns into table entries.
	anglesPerItem = 1024
	// tablePadding rounds a table to whole cache lines and whole vectors.
	tablePadding = 16
	// maxVectorFrequency keeps angles within the range of the sincos kernels.
	maxVectorFrequency = maxVectorAngle / dense.MaxPosition
)

// A table holds m·cos t and m·sin t for each token of one call and each pair. It
// is known by the contents that it was built from, so a table that is found
// again has the bits that building it again would give.
type table[T dense.Float] struct {
	cos, sin []T // [rows, pairs], then padding
	storage  []T

	positions dense.Numbers // empty while the table is invalid
	spectrum  spectrum      // with storage of its own

	// For build.
	at     []float64 // [axes, rows]
	sincos sincosKernel[T]

	// For the cache.
	lease    lease
	users    atomic.Int32
	lastUsed atomic.Uint64
	reused   atomic.Bool
}

func (t *table[T]) matches(s *spectrum, positions dense.Numbers) bool {
	own := &t.spectrum
	return own.factor == s.factor && own.axes == s.axes &&
		t.positions.Len() == positions.Len() &&
		dense.Float64s(own.freq).Equal(dense.Float64s(s.freq)) &&
		dense.Ints(own.axisOf).Equal(dense.Ints(s.axisOf)) &&
		t.positions.Equal(positions)
}

// size returns the bytes that the table holds on to.
func (t *table[T]) size() int {
	return bytesIn[T](cap(t.storage)) + t.positions.Size() + 8*(cap(t.at)+cap(t.spectrum.freq)+cap(t.spectrum.axisOf))
}

// build checks the positions and fills the table, in its old storage if it can.
func (t *table[T]) build(k *kernels[T], s *spectrum, positions dense.Numbers) (err error) {
	t.positions.Set(dense.Numbers{})
	if t.at, err = positions.Positions(t.at); err != nil {
		return err
	}
	t.positions.Set(positions)
	own := &t.spectrum
	own.freq, own.axisOf = append(own.freq[:0], s.freq...), append(own.axisOf[:0], s.axisOf...)
	own.factor, own.axes = s.factor, s.axes

	n := (len(t.at)/s.axes*len(s.freq) + tablePadding - 1) &^ (tablePadding - 1)
	if cap(t.storage) < 2*n {
		t.storage = make([]T, 2*n)
	}
	t.cos, t.sin = t.storage[:n], t.storage[n:2*n]
	if t.sincos = k.sincos; s.fastest > maxVectorFrequency {
		t.sincos = sincosGeneric[T]
	}
	parallel.Do(t, ceilDiv(n, anglesPerItem), time.Duration(n))
	return nil
}

var angleBuffers pool.Of[[anglesPerItem]float64]

// Run fills one stretch of the table.
func (t *table[T]) Run(item int) {
	start := item * anglesPerItem
	end := min(start+anglesPerItem, len(t.cos))
	buffer := angleBuffers.Get()
	angles := buffer[:end-start]
	t.spectrum.angles(angles, t.at, start)
	t.sincos(t.cos[start:end], t.sin[start:end], angles, t.spectrum.factor)
	angleBuffers.Put(buffer)
}

// angles fills dst with the angles of a [rows, pairs] table from entry start on,
// and with zeros past the table's end.
func (s *spectrum) angles(dst, positions []float64, start int) {
	rows := len(positions) / s.axes
	row, pair := start/len(s.freq), start%len(s.freq)
	for ; len(dst) > 0 && row < rows; row, pair = row+1, 0 {
		freq := s.freq[pair:min(len(s.freq), pair+len(dst))]
		out := dst[:len(freq)]
		if len(s.axisOf) == 0 {
			p := positions[row]
			for i, f := range freq {
				out[i] = p * f
			}
		} else {
			for i, axis := range s.axisOf[pair:][:len(freq)] {
				out[i] = positions[axis*rows+row] * freq[i]
			}
		}
		dst = dst[len(freq):]
	}
	clear(dst)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
