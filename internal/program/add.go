package program

import (
	"time"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// A sum is an addition that threads share.
type sum struct {
	dst, a, b []byte
	is32      bool
}

const sumPiece = 32 << 10 // bytes

var sums pool.Of[sum]

func runAdd(p *Program, st *step) error {
	s := sums.Get()
	*s = sum{p.output(st.out[0]), st.in[0].data.Bytes(), st.in[1].data.Bytes(), st.out[0].dtype == tensor.Float32}
	const bytesPerNanosecond = 32
	parallel.Do(s, (len(s.dst)+sumPiece-1)/sumPiece, time.Duration(len(s.dst)/bytesPerNanosecond))
	*s = sum{}
	sums.Put(s)
	return nil
}

func (s *sum) Run(item int) {
	from, to := item*sumPiece, min((item+1)*sumPiece, len(s.dst))
	add(s.dst[from:to], s.a[from:to], s.b[from:to], s.is32)
}

func add(dst, a, b []byte, is32 bool) {
	if is32 {
		vecmath.Add(dense.Cast[float32](dst), dense.Cast[float32](a), dense.Cast[float32](b))
	} else {
		vecmath.Add(dense.Cast[float64](dst), dense.Cast[float64](a), dense.Cast[float64](b))
	}
}

