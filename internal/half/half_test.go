package half

import (
	"math"
	"slices"
	"testing"
)

func TestFloat16(t *testing.T)  { testFormat(t, NewFloat16, 10, 15) }
func TestBFloat16(t *testing.T) { testFormat(t, NewBFloat16, 7, 127) }

// testFormat checks every value against the definition of the format, and the
// rounding on both sides of every tie.
func testFormat[H Float](t *testing.T, round func(float32) H, fractionBits, bias int) {
	value := func(h H) float32 {
		exponent, fraction := int(h)>>fractionBits, int(h)&(1<<fractionBits-1)
		if exponent > 0 {
			fraction += 1 << fractionBits
		}
		return float32(math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits))
	}
	rounds := func(f float32, want H) {
		if got, negative := round(f), round(-f); got != want || negative != want|sign16 {
			t.Fatalf("±%g rounds to %#x and %#x, want %#x", f, got, negative, want)
		}
	}
	inf, infinity := float32(math.Inf(1)), H((2*bias+1)<<fractionBits)
	for h := range uint16(infinity) {
		h := H(h)
		f := value(h)
		if h.Float32() != f || math.Float32bits((h|sign16).Float32()) != math.Float32bits(f)|sign32 {
			t.Fatalf("±%#x is %g and %g, want %g", h, h.Float32(), (h | sign16).Float32(), f)
		}
		tie := f + (value(h|1)-value(h&^1))/2
		rounds(f, h)
		rounds(math.Nextafter32(tie, 0), h)
		rounds(tie, h+h&1)
		rounds(math.Nextafter32(tie, inf), h+1)
	}
	rounds(math.MaxFloat32, infinity)
	rounds(inf, infinity)
	if infinity.Float32() != inf {
		t.Errorf("infinity is %g", infinity.Float32())
	}
	for _, bits := range []uint32{0x7f800001, 0x7fc00000, 0x7fffffff, 0xff801000, 0xffffffff} {
		if h := round(math.Float32frombits(bits)); h&^sign16 <= infinity || !math.IsNaN(float64(h.Float32())) {
			t.Errorf("the NaN %#x became %#x", bits, h)
		}
	}

	narrow, wide := make([]H, 3), make([]float32, 3)
	Narrow(narrow, []float32{1.0001, -2.5, inf})
	if Widen(wide, narrow); !slices.Equal(wide, []float32{1, -2.5, inf}) {
		t.Errorf("slices give %v", wide)
	}
}
