package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gorgonia-rope/rope/internal/asmgen/simd"
)

func (t target) maskMax() {
	t.function("maskMax", "top, x *float32, visible *uint32, rows int", func() {
		top, x, visible := pointer("top"), pointer("x"), pointer("visible")
		tops, bits, hidden := t.loadRow(top), t.loadRow(t.bits), t.constant(math.Inf(-1))
		eachRow(func() {
			values, whole := t.loadRow(x), simd.NewLabel("whole")
			build.CMPL(visible, operand.I8(-1))
			build.JEQ(whole)
			mask := t.Vector()
			build.VPBROADCASTD(visible, mask)
			for i, v := range values {
				t.replaceUnless(v, hidden, mask, bits[i])
			}
			t.storeRow(values, x)
			simd.Here(whole)
			for i, v := range values {
				build.VMAXPS(tops[i], v, tops[i]) // in this order, NaN loses
			}
			build.ADDQ(operand.U8(4), visible.Base)
		}, x)
		t.storeRow(tops, top)
	})
}

// replaceUnless takes from other the lanes of v whose bit is clear in mask.
func (t target) replaceUnless(v, other, mask, bits reg.VecVirtual) {
	if t.ISA == simd.AVX512 {
		set := build.K()
		build.VPTESTMD(bits, mask, set)
		build.VBLENDMPS(v, other, set, v)
		return
	}
	set := t.Vector()
	build.VPAND(bits, mask, set)
	build.VPCMPEQD(bits, set, set)
	build.VBLENDVPS(set, v, other, v)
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
				build.VSUBPS(shift, v, v)
				exp(v)
				build.VMOVUPS(v, x)
				build.VADDPS(v, total, total)
			}, x)
			build.VMOVUPS(total, sum.Offset(offset))
		}
	})
}

func (t target) scale() {
	t.function("scale", "x, factor *float32, rows int", func() {
		x, factors := pointer("x"), t.loadRow(pointer("factor"))
		eachRow(func() {
			values := t.loadRow(x)
			for i, v := range values {
				build.VMULPS(factors[i], v, v)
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
				build.VFMADD231PS(y.Offset(i*t.Bytes), v, totals[i])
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
				build.VSUBPS(means[i], v, v)
				build.VMULPS(y.Offset(i*t.Bytes), v, v)
			}
			t.storeRow(values, x)
		}, x, y)
	})
}
