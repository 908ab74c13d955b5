package vecmath

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/isa"
)

//go:generate go run -C ../asmgen ./vecmath

// kernels holds the inner loops for one instruction set. They check nothing, and
// keep no slice. Each is defined by the Go loop that generic gives it.
type kernels[T elem.Float] struct {
	// A unary kernel may stop early, and returns how many elements it has left undone.
	unary [len(unaryFormulas)]func(dst, x []T) (left int)
	// One operand of a binary kernel may have a single element.
	binary [len(binaryFormulas)]func(dst, a, b []T)

	fillRows, sumRows, maxRows, quickMaxRows rowKernel[T]
	sumColumns, maxColumns                   func(acc, x []T, rows, stride int)

	expRows, scaleRows, shiftExpRows, shiftRows  rowKernel[T]
	dotRows, softmaxGradRows, logSoftmaxGradRows rowKernel[T]

	drop  func(dst, src []T, factor T, counter, key, threshold uint32)
	adamW func(w, mean, variance, grad []T, gradScale, rate1, rate2, keep, size, epsilon T)

	swiGLU                 func(dst, gate, up []T)
	swiGLUGrad             func(dgate, dup, dy, gate, up []T)
	gelu, geluTanh         func(dst, src []T)
	geluGrad, geluTanhGrad func(dx, dy, x []T)

	sumSquares                 func(x []T) float64
	rmsNorm, layerNorm         func(dst, x, gain, bias []T, rows int, width, eps float64)
	rmsNormGrad, layerNormGrad func(dx, dgain, dbias, dy, x, gain []T, rows, add int, width, eps float64)

	clearHidden   func(x []T, visible []uint32)
	maskMax       func(top, x []T, visible []uint32)
	expSumColumns func(sum, x, top []T)
	scaleColumns  func(x, factor []T)
	mulSum        func(sum, x, y []T)
	subMul        func(x, mean, y []T)

	// These compute in float64, so only kernels[float64] has them in assembly.
	sinCosTo32, sinCosTo64 func(cos, sin []byte, angles []float64, factor float64)

	softCap     func(x []T, limit, inverse T)
	softCapGrad func(grad, capped []T, inverse T)

	dots        func(scores, x []T, rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride, gap int, scale T)
	addWeighted func(sums, scores []T, rows, ahead []byte, format, vectors, count, width, vectorStride, rowStride, scoreStride int)
	prefetch    func(rows []T, count, lines, stride int)
	nonFinite   func(x []T) T
	widen       func(dst []T, src []byte, format, count int)
}

func generic[T elem.Float]() *kernels[T] {
	add, greater := binaryFormulas[OpAdd], binaryFormulas[OpMax]
	k := &kernels[T]{
		fillRows:     rowGeneric(nil, fillRow[T]),
		sumRows:      rowGeneric(add, sumRow[T]),
		maxRows:      rowGeneric(greater, maxRow[T]),
		quickMaxRows: rowGeneric(greater, maxRow[T]),
		sumColumns:   foldColumnsGeneric[T](OpAdd),
		maxColumns:   foldColumnsGeneric[T](OpMax),

		expRows:            rowGeneric(add, expRow[T]),
		scaleRows:          rowGeneric(nil, scaleRow[T]),
		shiftExpRows:       rowGeneric(add, shiftExpRow[T]),
		shiftRows:          rowGeneric(nil, shiftRow[T]),
		dotRows:            rowGeneric(add, dotRow[T]),
		softmaxGradRows:    rowGeneric(nil, softmaxGradRow[T]),
		logSoftmaxGradRows: rowGeneric(nil, logSoftmaxGradRow[T]),

		drop:  dropGeneric[T],
		adamW: adamWGeneric[T],

		swiGLU:       swiGLUGeneric[T],
		swiGLUGrad:   swiGLUGradGeneric[T],
		gelu:         gated[T](normal),
		geluGrad:     gatedGrad[T](normal),
		geluTanh:     gated[T](nearNormal),
		geluTanhGrad: gatedGrad[T](nearNormal),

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

		sinCosTo32: sinCosGeneric[float32],
		sinCosTo64: sinCosGeneric[float64],

		softCap:     softCapGeneric[T],
		softCapGrad: softCapGradGeneric[T],

		dots:        dotsGeneric[T],
		addWeighted: addWeightedGeneric[T],
		prefetch:    func([]T, int, int, int) {},
		nonFinite:   nonFiniteGeneric[T],
		widen:       widenGeneric[T],
	}
	for f, formula := range unaryFormulas {
		k.unary[f] = unaryGeneric[T](formula)
	}
	for f := range binaryFormulas {
		k.binary[f] = binaryGeneric[T](Binary(f))
	}
	return k
}

// kernelsWith returns the Go loops, after useAssembly has replaced those that it can.
func kernelsWith[T elem.Float](useAssembly func(*kernels[T])) *kernels[T] {
	k := generic[T]()
	if useAssembly != nil {
		useAssembly(k)
	}
	return k
}

var active32, active64 = kernelsWith(assembly32[isa.Best()]), kernelsWith(assembly64[isa.Best()])

// active returns the kernels to use for T.
func active[T elem.Float]() *kernels[T] { return elem.Choose[T, kernels[T]](active32, active64) }
