package gemm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

func filled(rows, cols int) Matrix[float32] {
	data := make([]float32, rows*cols)
	for i := range data {
		data[i] = rand.Float32() - 0.5
	}
	return Dense(data, rows, cols)
}

func reportFlops(b *testing.B, multiplyAdds int) {
	b.ReportMetric(2*float64(multiplyAdds)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
}

// BenchmarkPeak repeats one tile, in the L1 cache of each core. It is the
// limit for the other benchmarks.
func BenchmarkPeak(b *testing.B) {
	const terms, repeats = 128, 1000
	for _, precision := range precisions() {
		u := &chosen.for32.full
		if precision == BFloat16 {
			u = chosen.for32.bfloat16
		}
		threads := parallel.Threads()
		x, y, c := filled(u.height, terms), filled(terms, u.width), filled(threads*maxRows, u.width)
		tiles := parallel.Func(func(i int) {
			for range repeats {
				u.product(c.at(i*maxRows, 0), c.stride, x.first, x.stride, 1, y.first, y.stride, 0, u.height, u.width, terms, 1, false, nil)
			}
		})
		b.Run(fmt.Sprint("bfloat16=", precision), func(b *testing.B) {
			for b.Loop() {
				parallel.Do(tiles, threads, time.Millisecond)
			}
			reportFlops(b, threads*repeats*u.height*u.width*terms*u.termsPerElement())
		})
	}
}

// BenchmarkTraining has the three products of a linear layer, by tokens×in×out.
func BenchmarkTraining(b *testing.B) {
	for _, s := range [][3]int{
		{2048, 128, 128}, {2048, 128, 384}, {2048, 384, 384}, {2048, 384, 1024}, {2048, 1024, 384},
		{1024, 256, 64}, {1024, 256, 32000}, {4096, 256, 768}, {1000, 500, 700},
	} {
		tokens, in, out := s[0], s[1], s[2]
		x, w, y := filled(tokens, in), filled(out, in), filled(tokens, out)
		run := func(name string, c Matrix[float32], left, right Operand[float32]) {
			for _, precision := range precisions() {
				b.Run(fmt.Sprintf("%dx%dx%d/%s/bfloat16=%v", tokens, in, out, name, precision), func(b *testing.B) {
					for b.Loop() {
						Product(c, left, right, 1, Set, precision)
					}
					reportFlops(b, tokens*in*out)
				})
			}
		}
		run("y", filled(tokens, out), x.Plain(), w.Transposed())
		run("dx", filled(tokens, in), y.Plain(), w.Plain())
		run("dw", filled(out, in), y.Transposed(), x.Plain())
	}
}

// BenchmarkGenerating multiplies some rows by each weight of SmolLM2-135M's
// layers, which no cache holds.
func BenchmarkGenerating(b *testing.B) {
	const layers, width, keys, hidden = 30, 576, 192, 1536
	for _, format := range []elem.Format{elem.Plain, elem.Float16, elem.BFloat16} {
		var weights []Operand[float32]
		size := 0
		for _, s := range [][2]int{{width, width}, {keys, width}, {keys, width}, {width, width}, {hidden, width}, {hidden, width}, {width, hidden}} {
			w := filled(s[0], s[1])
			data := elem.Cast[byte](w.Data())
			if format != elem.Plain {
				data = elem.Cast[byte](narrowed(w, format))
			}
			for range layers {
				weights, size = append(weights, Stored[float32](slices.Clone(data), format, s[0], s[1])), size+s[0]*s[1]
			}
		}
		for _, precision := range precisions() {
			for _, rows := range []int{1, 2, 4, 6, 8, 12, 16, 32, 128} {
				x, y := filled(rows, hidden).Data(), filled(rows, hidden).Data()
				b.Run(fmt.Sprintf("%v/bfloat16=%v/%d", format, precision, rows), func(b *testing.B) {
					b.SetBytes(int64(size * elem.StoredSize[float32](format)))
					for b.Loop() {
						for _, w := range weights {
							Product(Dense(y, rows, w.rows), Dense(x, rows, w.cols).Plain(), w.Transposed(), 1, Set, precision)
						}
					}
					reportFlops(b, rows*size)
				})
			}
		}
	}
}

// BenchmarkTile has the products of attention, which stay in one core's cache.
func BenchmarkTile(b *testing.B) {
	const queries = 32
	for _, s := range [][2]int{{128, 32}, {256, 64}, {4096, 64}} {
		keys, width := s[0], s[1]
		k, q, scores, out := filled(keys, width), filled(width, queries), filled(keys, queries), filled(keys, width)
		rows, columns := filled(queries, width), filled(width, queries)
		for _, p := range []struct {
			name string
			run  func()
		}{
			{"score", func() { Mul(scores, k, q, 1, Set) }},
			{"mix", func() { MulTransA(columns, k, scores, 1, Set) }},
			{"spread", func() { Mul(out, scores, rows, 1, Add) }},
		} {
			b.Run(fmt.Sprintf("%dx%d/%s", keys, width, p.name), func(b *testing.B) {
				for b.Loop() {
					p.run()
				}
				reportFlops(b, keys*width*queries)
			})
		}
	}
}
