package rope

import (
	"sync"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/isa"
)

// An engine holds what all calls on one element type share. Every interface of
// the package ends in its methods, which expect checked sizes.
type engine[T dense.Float] struct {
	kernels    kernels[T]
	tables     tableCache[T]
	workspaces pool[workspace[T]]
	scratch    pool[[]T]
}

var (
	engine32 = &engine[float32]{kernels: kernelsFor[float32](isa.Best())}
	engine64 = &engine[float64]{kernels: kernelsFor[float64](isa.Best())}
)

func engineOf[T dense.Float]() *engine[T] { return ofType[*engine[T]](engine32, engine64) }

// ofType returns whichever argument has type V. It bridges generic code and
// values that exist once for each element type.
func ofType[V, A, B any](a A, b B) V {
	if v, ok := any(a).(V); ok {
		return v
	}
	return any(b).(V)
}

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

// A pool is a typed sync.Pool whose zero value is ready.
type pool[V any] struct{ items sync.Pool }

func (p *pool[V]) get() *V {
	if v, ok := p.items.Get().(*V); ok {
		return v
	}
	return new(V)
}

func (p *pool[V]) put(v *V) { p.items.Put(v) }
