package rope

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// An engine holds what all calls on one element type share. Every interface of
// the package ends in its methods, which expect checked sizes.
type engine[T dense.Float] struct {
	kernels    kernels[T]
	tables     tableCache[T]
	workspaces pool.Of[workspace[T]]
	scratch    pool.Of[[]T]
}

var (
	engine32 = &engine[float32]{kernels: kernelsFor[float32](isa.Best())}
	engine64 = &engine[float64]{kernels: kernelsFor[float64](isa.Best())}
)

func engineOf[T dense.Float]() *engine[T] { return dense.ForType[*engine[T]](engine32, engine64) }

// A workspace is the memory that one call needs, kept for the next.
type workspace[T dense.Float] struct {
	sweep sweep[T]
	table table[T] // for calls too small to share one

	// The last spectrum that depended on the length.
	spectrum spectrum
	tuning   *tuning
	length   float64
}

// spectrumFor returns the spectrum in force for a call's positions.
func (w *workspace[T]) spectrumFor(t *tuning, positions dense.Numbers) (*spectrum, error) {
	if !t.variable {
		return &t.initial, nil
	}
	largest, err := positions.Largest()
	if err != nil {
		return nil, blame("positions", err)
	}
	if length := largest + 1; w.tuning != t || w.length != length {
		w.tuning = nil
		if err := t.tune(&w.spectrum, length); err != nil {
			return nil, err
		}
		w.tuning, w.length = t, length
	}
	return &w.spectrum, nil
}
