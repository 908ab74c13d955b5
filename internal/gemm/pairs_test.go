package gemm

import (
	"math/rand/v2"
	"testing"
)

func TestProductsOfPairs(t *testing.T) {
	if !HasBFloat16() {
		t.Skip("the CPU cannot multiply in bfloat16")
	}
	rng := rand.New(rand.NewPCG(5, 6))
	paired := func(pair func(dst, src Matrix[float32]), src Matrix[float32], rows, cols int) Matrix[float32] {
		dst, _ := random[float32](rng, rows, cols)
		pair(dst, src)
		return dst
	}
	for _, size := range [][3]int{{1, 1, 1}, {29, 75, 41}, {401, 32, 64}, {64, 5, 603}} {
		m, n, k := size[0], size[1], size[2]
		a, _ := random[float32](rng, m, k)
		b, _ := random[float32](rng, k, n)
		a.Row(0)[0] = 1023 // which rounds up
		sums := reference(mapped(a, toBFloat16), mapped(b, toBFloat16))
		want := func(i, j int, old float32) float32 { return old + 2*sums.Row(i)[j] }
		left, right := paired(PairAlong, a, m, ceilDiv(k, 2)), paired(PairDown, b, ceilDiv(k, 2), n)
		expect(t, rng, m, n, func(c Matrix[float32]) { MulPairs(c, left, right, 2, Add) }, want)
		left = paired(PairDown, transposed(rng, a), ceilDiv(k, 2), m)
		expect(t, rng, m, n, func(c Matrix[float32]) { MulPairsTransA(c, left, right, 2, Add) }, want)
	}
}
