package fastblas_test

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gorgonia-rope/rope/fastblas"
)

// BenchmarkSgemm is named kind/transposes/MxNxK/implementation.
func BenchmarkSgemm(b *testing.B) {
	for _, group := range []struct {
		kind  string
		sizes [][3]int
	}{
		{"training", [][3]int{{2048, 128, 128}, {2048, 384, 128}, {2048, 128, 384}, {128, 128, 2048}, {128, 384, 2048}, {384, 128, 2048}}},
		{"square", [][3]int{{64, 64, 64}, {250, 250, 250}, {1024, 1024, 1024}}},
		{"thin", [][3]int{{1, 384, 128}, {1, 2048, 2048}, {2048, 1, 2048}, {6, 1024, 1024}, {1024, 3, 1024}, {512, 512, 1}, {1, 1, 4096}, {3, 3, 4096}}},
		{"tiny", [][3]int{{1, 1, 1}, {2, 2, 2}, {3, 3, 3}, {4, 4, 4}, {1, 8, 8}, {1, 1, 32}, {8, 8, 8}, {17, 17, 17}}},
	} {
		for _, size := range group.sizes {
			for _, tA := range transposes[:2] {
				for _, tB := range transposes[:2] {
					c := call{tA: tA, tB: tB, m: size[0], n: size[1], k: size[2]}
					b.Run(group.kind+"/"+c.String()+"/fastblas", c.benchmark(fastblas.Implementation{}))
					b.Run(group.kind+"/"+c.String()+"/gonum", c.benchmark(gonum.Implementation{}))
				}
			}
		}
	}
}

func (c call) benchmark(impl blas.Float32Level3) func(*testing.B) {
	return func(b *testing.B) {
		c := newCall(rand.New(rand.NewPCG(1, 2)), c.tA, c.tB, c.m, c.n, c.k, 0)
		for b.Loop() {
			c.run(impl)
		}
		b.ReportMetric(2*float64(c.m*c.n*c.k)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
	}
}
