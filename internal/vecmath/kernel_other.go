//go:build !amd64 || purego || noasm

package vecmath

func exp[T Float](dst, src []T)                             { expGeneric(dst, src) }
func maskMax[T Float](top *row[T], x []T, visible []uint32) { maskMaxGeneric(top, x, visible) }
func expSum[T Float](sum *row[T], x []T, top *row[T])       { expSumGeneric(sum, x, top) }
func scale[T Float](x []T, factor *row[T])                  { scaleGeneric(x, factor) }
func mulSum[T Float](sum *row[T], x, y []T)                 { mulSumGeneric(sum, x, y) }
func subMul[T Float](x []T, mean *row[T], y []T)            { subMulGeneric(x, mean, y) }
