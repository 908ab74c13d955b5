package vecmath

import (
	"unsafe"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../asmgen ./vecmath

// kernels holds the inner loops for one instruction set. They check nothing, and
// keep no slice. The Go loop that generic gives each is its definition.
type kernels[T elem.Float] struct {
	add   func(dst, a, b []T)
	mul   func(dst, a, b []T)
	scale func(dst, src []T, factor T)
	drop  func(dst, src []T, factor T, counter, key, threshold uint32)
	adamW func(w, mean, variance, grad []T, gradScale, rate1, rate2, keep, size, epsilon T)

	max    func(x []T) T
	expSum func(dst, src []T, top T) T

	swiGLU                 func(dst, gate, up []T)
	swiGLUGrad             func(dgate, dup, dy, gate, up []T)
	gelu, geluTanh         func(dst, src []T)
	geluGrad, geluTanhGrad func(dx, dy, x []T)

	sum, sumSquares            func(x []T) float64
	rmsNorm, layerNorm         func(dst, x, gain, bias []T, rows int, width, eps float64)
	rmsNormGrad, layerNormGrad func(dx, dgain, dbias, dy, x, gain []T, rows, add int, width, eps float64)

	clearHidden   func(x []T, visible []uint32)
	maskMax       func(top, x []T, visible []uint32)
	expSumColumns func(sum, x, top []T)
	scaleColumns  func(x, factor []T)
	mulSum        func(sum, x, y []T)
	subMul        func(x, mean, y []T)

	softCap     func(x []T, limit, inverse T)
	softCapGrad func(grad, capped []T, inverse T)

	dots     func(scores, x []T, rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride, gap int, scale T)
	mix      func(sums, scores []T, rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride int)
	prefetch func(rows []T, count, lines, stride int)
	spoiled  func(x []T) T
	widen    func(dst []T, src []byte, format, count int)
}

func generic[T elem.Float]() *kernels[T] {
	return &kernels[T]{
		add:   addGeneric[T],
		mul:   mulGeneric[T],
		scale: scaleGeneric[T],
		drop:  dropGeneric[T],
		adamW: adamWGeneric[T],

		max:    maxGeneric[T],
		expSum: expSumGeneric[T],

		swiGLU:       swiGLUGeneric[T],
		swiGLUGrad:   swiGLUGradGeneric[T],
		gelu:         gated[T](normal),
		geluGrad:     gatedGrad[T](normal),
		geluTanh:     gated[T](nearNormal),
		geluTanhGrad: gatedGrad[T](nearNormal),

		sum:           sumGeneric[T],
		sumSquares:    sumSquaresGeneric[T],
		rmsNorm:       normGeneric[T],
		layerNorm:     normGeneric[T],
		rmsNormGrad:   normGradGeneric[T],
		layerNormGrad: normGradGeneric[T],

		clearHidden:   clearHiddenGeneric[T],
		maskMax:       maskMaxGeneric[T],
		expSumColumns: expSumColumnsGeneric[T],
		scaleColumns:  scaleColumnsGeneric[T],
		mulSum:        mulSumGeneric[T],
		subMul:        subMulGeneric[T],

		softCap:     softCapGeneric[T],
		softCapGrad: softCapGradGeneric[T],

		dots:     dotsGeneric[T],
		mix:      mixGeneric[T],
		prefetch: func([]T, int, int, int) {},
		spoiled:  spoiledGeneric[T],
		widen:    widenGeneric[T],
	}
}

func kernelsFor(set isa.Set) *kernels[float32] {
	if k, ok := assembly[set]; ok {
		return k
	}
	return generic[float32]()
}

var active32, active64 = kernelsFor(isa.Best()), generic[float64]()

// active returns the kernels to use for T.
func active[T elem.Float]() *kernels[T] {
	if isFloat32[T]() {
		return (*kernels[T])(unsafe.Pointer(active32))
	}
	return (*kernels[T])(unsafe.Pointer(active64))
}
