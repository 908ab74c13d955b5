package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive,staticcheck // reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

func (t target) maskMax() {
	t.function("maskMax", "top, x *float32, visible *uint32, rows int", func() {
		top, x, visible := pointer("top"), pointer("x"), pointer("visible")
		tops, bits, hidden := t.loadRow(top), t.loadRow(t.bits), t.constant(math.Inf(-1))
		eachRow(func() {
			values, whole := t.loadRow(x), simd.NewLabel("whole")
			CMPL(visible, I8(-1))
			JEQ(whole)
			mask := t.Vector()
			VPBROADCASTD(visible, mask)
			for i, v := range values {
				t.replaceUnless(v, hidden, mask, bits[i])
			}
			t.storeRow(values, x)
			simd.Here(whole)
			for i, v := range values {
				VMAXPS(tops[i], v, tops[i]) // in this order, NaN loses
			}
			ADDQ(U8(4), visible.Base)
		}, x)
		t.storeRow(tops, top)
	})
}

// replaceUnless takes from other the lanes of v whose bit is clear in mask.
func (t target) replaceUnless(v, other, mask, bits reg.VecVirtual) {
	if t.ISA == simd.AVX512 {
		set := K()
		VPTESTMD(bits, mask, set)
		VBLENDMPS(v, other, set, v)
		return
	}
	set := t.Vector()
	VPAND(bits, mask, set)
	VPCMPEQD(bits, set, set)
	VBLENDVPS(set, v, other, v)
}

// expSum goes down one vector of columns at a time, since the constants leave
// AVX2 no registers for more.
func (t target) expSum() {
	t.function("expSum", "sum, x, top *float32, rows int", func() {
		exp := t.exponential()
		sum, top := pointer("sum"), pointer("top")
		for offset := 0; offset < rowBytes; offset += t.Bytes {
			x := pointer("x").Offset(offset)
			total, shift := simd.Load(t.Bytes, sum.Offset(offset)), simd.Load(t.Bytes, top.Offset(offset))
			eachRow(func() {
				v := simd.Load(t.Bytes, x)
				VSUBPS(shift, v, v)
				exp(v)
				VMOVUPS(v, x)
				VADDPS(v, total, total)
			}, x)
			VMOVUPS(total, sum.Offset(offset))
		}
	})
}

func (t target) scale() {
	t.function("scale", "x, factor *float32, rows int", func() {
		x, factors := pointer("x"), t.loadRow(pointer("factor"))
		eachRow(func() {
			values := t.loadRow(x)
			for i, v := range values {
				VMULPS(factors[i], v, v)
			}
			t.storeRow(values, x)
		}, x)
	})
}

func (t target) mulSum() {
	t.function("mulSum", "sum, x, y *float32, rows int", func() {
		sum, x, y := pointer("sum"), pointer("x"), pointer("y")
		totals := t.loadRow(sum)
		eachRow(func() {
			for i, v := range t.loadRow(x) {
				VFMADD231PS(y.Offset(i*t.Bytes), v, totals[i])
			}
		}, x, y)
		t.storeRow(totals, sum)
	})
}

func (t target) subMul() {
	t.function("subMul", "x, mean, y *float32, rows int", func() {
		x, y, means := pointer("x"), pointer("y"), t.loadRow(pointer("mean"))
		eachRow(func() {
			values := t.loadRow(x)
			for i, v := range values {
				VSUBPS(means[i], v, v)
				VMULPS(y.Offset(i*t.Bytes), v, v)
			}
			t.storeRow(values, x)
		}, x, y)
	})
}
