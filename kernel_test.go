package rope

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/internal/half"
	"github.com/gorgonia-rope/rope/internal/isa"
	"github.com/gorgonia-rope/rope/internal/isa/isatest"
)

// TestKernelChoice lets CI check that an emulated CPU gets the kernel it should.
func TestKernelChoice(t *testing.T) {
	require.Contains(t, []string{"generic", "avx2", "avx512", "neon"}, Kernel())
	if want := os.Getenv("ROPE_WANT_KERNEL"); want != "" {
		require.Equal(t, want, Kernel())
	}
}

func useKernels(set isa.Set) { best = kernelsFor(set) }

func genericOf[T elem.Float]() *kernels {
	return (&Rotator[T]{kernels: kernelsOf[T]()}).WithGenericKernels().kernels
}

func rotateOn[E, T any](k *kernels, r rotation, dst, src []E, cos, sin []T) *tiler {
	s := new(tiler)
	s.rotate(k, &r, bytesOf(dst), bytesOf(src), bytesOf(cos), bytesOf(sin))
	return s
}

func epsilon[T elem.Float]() float64 {
	if kernelsOf[T]().size == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// uniform returns values in (−1, 1).
func uniform[T elem.Float](rng *rand.Rand, n int) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = T(2*rng.Float64() - 1)
	}
	return s
}

func requireAlike[T elem.Float](t *testing.T, want, got []T, bound float64, what string) {
	t.Helper()
	for i, w := range want {
		w, g := float64(w), float64(got[i])
		if alike := w == g || math.Abs(w-g) <= bound || math.IsNaN(w) && math.IsNaN(g); !alike {
			require.Failf(t, "kernels differ", "%s: element %d is %v, want %v", what, i, g, w)
		}
	}
}

// eachShape visits every number of pairs through several vectors, in each
// pairing, rotated wholly and in part.
func eachShape(t *testing.T, visit func(t *testing.T, h *plan, l layout, what string)) {
	layouts := []layout{{1, 1, 1, 1}, {1, 1, 5, 1}, {1, 2, 3, 1}, {2, 2, 2, 3}}
	for _, pairing := range []Pairing{Adjacent, Halves, Quarters} {
		t.Run(pairing.String(), func(t *testing.T) {
			for pairs := 1; pairs <= 130; pairs++ {
				if pairing == Quarters && pairs%2 != 0 || pairs > 68 && pairs%16 > 1 {
					continue
				}
				for i, l := range layouts {
					passthrough := (pairs + i) % 2 * 3
					h, err := planForHead(2*pairs+2*passthrough, []Option{WithPairing(pairing), WithRotaryOffset(passthrough), WithRotaryDim(2 * pairs)})
					require.NoError(t, err)
					visit(t, h, l, fmt.Sprintf("%d pairs, passthrough %d, %+v", pairs, passthrough, l))
				}
			}
		})
	}
}

func (l layout) size(h *plan) int { return l.allHeads() * h.width }

func TestKernelRotate(t *testing.T) {
	isatest.Each(t, useKernels, testRotate[float32], testRotate[float64])
}

func testRotate[T elem.Float](t *testing.T, rng *rand.Rand) {
	k, generic := kernelsOf[T](), genericOf[T]()
	specials := []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN()}
	eachShape(t, func(t *testing.T, h *plan, l layout, what string) {
		n := l.size(h)
		src, cos, sin := uniform[T](rng, n), uniform[T](rng, l.rows()*h.pairs), uniform[T](rng, l.rows()*h.pairs)
		src[rng.IntN(n)] = T(specials[rng.IntN(len(specials))])
		for i, dir := range []direction{forward, backward} {
			// Markers surround a destination that starts at any alignment.
			start := 1 + rng.IntN(16)
			want := slices.Repeat([]T{-777}, start+n+16)
			got := slices.Clone(want)
			rotateOn(generic, rotation{h, l, dir}, want[start:][:n], src, cos, sin)

			edge := guard.Edge(i)
			src, cos, sin := guard.Clone(t, src, edge), guard.Clone(t, cos, edge), guard.Clone(t, sin, edge)
			rotateOn(k, rotation{h, l, dir}, got[start:][:n], src, cos, sin)
			requireAlike(t, want, got, 2*epsilon[T](), what)
			rotateOn(k, rotation{h, l, dir}, src, src, cos, sin)
			requireAlike(t, got[start:][:n], src, 0, what+" in place")
		}
	})
}

func TestKernelTableGrad(t *testing.T) {
	isatest.Each(t, useKernels, testTableGrad[float32], testTableGrad[float64])
}

func testTableGrad[T elem.Float](t *testing.T, rng *rand.Rand) {
	k, generic := kernelsOf[T](), genericOf[T]()
	eachShape(t, func(t *testing.T, h *plan, l layout, what string) {
		x, dy := uniform[T](rng, l.size(h)), uniform[T](rng, l.size(h))
		wantCos, wantSin := uniform[T](rng, l.rows()*h.pairs), uniform[T](rng, l.rows()*h.pairs)
		edge := guard.Edge(rng.IntN(2))
		dcos, dsin := guard.Clone(t, wantCos, edge), guard.Clone(t, wantSin, edge)
		r := &rotation{h, l, forward}
		new(tiler).tableGrad(generic, r, bytesOf(dy), bytesOf(x), bytesOf(wantCos), bytesOf(wantSin))
		new(tiler).tableGrad(k, r, bytesOf(guard.Clone(t, dy, edge)), bytesOf(guard.Clone(t, x, edge)), bytesOf(dcos), bytesOf(dsin))
		terms := float64(2*l.repeats*l.heads + 1)
		requireAlike(t, wantCos, dcos, terms*terms*epsilon[T](), what)
		requireAlike(t, wantSin, dsin, terms*terms*epsilon[T](), what)
	})
}

func TestKernelStream(t *testing.T) {
	isatest.Each(t, useKernels, testStream[float32], testStream[float64])
}

func testStream[T elem.Float](t *testing.T, rng *rand.Rand) {
	k := kernelsOf[T]()
	if !k.streams() {
		t.Skip("these kernels do not stream")
	}
	for _, pairing := range []Pairing{Adjacent, Halves, Quarters} {
		for _, width := range []int{24, 128} { // the first is not whole vectors, and must not fault
			h, err := planForHead(width, []Option{WithPairing(pairing)})
			require.NoError(t, err)
			l := layout{1, streamBytes/(6*width*k.size) + 1, 3, 2}
			src := slices.Repeat(uniform[T](rng, 6*width), l.repeats)
			cos, sin := uniform[T](rng, 3*h.pairs), uniform[T](rng, 3*h.pairs)
			got := guard.Clone(t, src, guard.Start)
			s := rotateOn(k, rotation{h, l, backward}, got, src, cos, sin)
			require.True(t, s.geometry[0].stream || width == 24)
			rotateOn(k, rotation{h, l, backward}, src, src, cos, sin)
			require.True(t, slices.Equal(src, got), "%v, width %d", pairing, width)
		}
	}
}

// Each 16-bit kernel must give the bits of the float32 kernel's result, rounded.
func TestKernel16(t *testing.T) {
	for _, set := range isa.Available() {
		k := kernelsFor(set)
		t.Run(string(set)+"/float16", func(t *testing.T) { test16[half.Float16](t, &k.f16, &k.f32) })
		t.Run(string(set)+"/bfloat16", func(t *testing.T) { test16[half.BFloat16](t, &k.bf16, &k.f32) })
	}
}

func test16[H half.Float](t *testing.T, k, single *kernels) {
	rng := rand.New(rand.NewPCG(5, 0))
	check := func(t *testing.T, r rotation, src []H, cos, sin []float32, what string) {
		wide, n, start := make([]float32, len(src)), len(src), 1+rng.IntN(32)
		half.Widen(wide, src)
		rotateOn(single, r, wide, wide, cos, sin)
		want := slices.Repeat([]H{0x1234}, start+n+32)
		got := slices.Clone(want)
		half.Narrow(want[start:], wide)

		edge := guard.Edge(rng.IntN(2))
		x, cos, sin := guard.Clone(t, src, edge), guard.Clone(t, cos, edge), guard.Clone(t, sin, edge)
		rotateOn(k, r, got[start:][:n], x, cos, sin)
		rotateOn(k, r, x, x, cos, sin)
		for i, w := range want {
			if got[i] != w && !(math.IsNaN(float64(w.Float32())) && math.IsNaN(float64(got[i].Float32()))) {
				t.Fatalf("%s: element %d is %#x, want %#x", what, i-start, got[i], w)
			}
		}
		require.True(t, slices.Equal(got[start:][:n], x), "%s in place", what)
	}

	eachShape(t, func(t *testing.T, p *plan, l layout, what string) {
		src, entries := make([]H, l.size(p)), l.rows()*p.pairs
		half.Narrow(src, uniform[float32](rng, len(src)))
		check(t, rotation{p, l, direction(rng.IntN(2)) * backward}, src, uniform[float32](rng, entries), uniform[float32](rng, entries), what)
	})

	// Every value, times a factor that makes ties, overflows and subnormals.
	every := make([]H, 1<<16)
	for i := range every {
		every[i] = H(i)
	}
	for _, pairing := range []Pairing{Adjacent, Halves} {
		p, err := planForHead(128, []Option{WithPairing(pairing)})
		require.NoError(t, err)
		for _, c := range []float32{1, 1.5, 0.75, 1.003} {
			check(t, rotation{p, layout{1, 1, 1, 512}, forward}, every, slices.Repeat([]float32{c}, 64), make([]float32, 64), fmt.Sprint(pairing, " times ", c))
		}
	}
}
