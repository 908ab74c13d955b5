package vecmath

import "math"

//go:generate go run -C ../asmgen ./vecmath -out ../vecmath/kernel_amd64.s -stubs ../vecmath/stubs_amd64.go -pkg vecmath

// These loops are the fallback, and define the kernels of the same names. For a
// kernel, the matrices must have the same size: one or more whole rows.

func expGeneric[T Float](dst, src []T) {
	for i, x := range src {
		dst[i] = T(math.Exp(float64(x)))
	}
}

// maskMaxGeneric hides elements as -Inf, and raises top to the others.
func maskMaxGeneric[T Float](top *row[T], x []T, visible []uint32) {
	for i := range x {
		if j := i % Columns; visible[i/Columns]>>j&1 == 0 {
			x[i] = T(math.Inf(-1))
		} else if x[i] > top[j] {
			top[j] = x[i]
		}
	}
}

// expSumGeneric assumes that top holds no less than the maximum of each column.
func expSumGeneric[T Float](sum *row[T], x []T, top *row[T]) {
	for i := range x {
		x[i] = T(math.Exp(float64(x[i] - top[i%Columns])))
		sum[i%Columns] += x[i]
	}
}

func scaleGeneric[T Float](x []T, factor *row[T]) {
	for i := range x {
		x[i] *= factor[i%Columns]
	}
}

func mulSumGeneric[T Float](sum *row[T], x, y []T) {
	for i := range x {
		sum[i%Columns] += x[i] * y[i]
	}
}

func subMulGeneric[T Float](x []T, mean *row[T], y []T) {
	for i := range x {
		x[i] = (x[i] - mean[i%Columns]) * y[i]
	}
}
