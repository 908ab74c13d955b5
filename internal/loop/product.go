package loop

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/strided"
)

// A matrixBatch is an operand of a Product: matrices that package gemm can read without a
// copy.
type matrixBatch struct {
	starts             strided.View // the first element of each matrix
	rows, cols, stride int          // as stored
	transposed         bool
}

// IsMatrices reports whether a Product can read v as n matrices of [rows, cols].
// Either the rows or the columns of each must be contiguous.
func IsMatrices(v strided.View, n, rows, cols int) bool {
	_, ok := matrixBatchOf(v, n, rows, cols)
	return ok
}

func matrixBatchOf(v strided.View, n, rows, cols int) (matrixBatch, bool) {
	axes, ok := v.Split(n, rows, cols)
	if !ok || len(axes[1]) > 1 || len(axes[2]) > 1 {
		return matrixBatch{}, false
	}
	// stored tries one order of the axes. An axis of length 1 has no dim, and fits any stride.
	stored := func(rows, cols int, down, across []strided.Dim, transposed bool) (matrixBatch, bool) {
		f := matrixBatch{strided.View{Offset: v.Offset, Dims: axes[0]}, rows, cols, cols, transposed}
		if rows > 1 {
			f.stride = down[0].Stride
		}
		return f, f.stride >= cols && (cols == 1 || across[0].Stride == 1)
	}
	if f, ok := stored(rows, cols, axes[1], axes[2], false); ok {
		return f, true
	}
	return stored(cols, rows, axes[2], axes[1], true)
}

// matrix returns matrix i of operand 0 or 1 of a Product.
func (b *block[T]) matrix(in *instruction, operand, i int) gemm.Operand[T] {
	f := &in.factors[operand]
	data, origin := b.array(in.In[operand].Array)
	m := gemm.Strided(data[f.starts.Index(i)-origin:], f.rows, f.cols, f.stride)
	if f.transposed {
		return m.Transposed()
	}
	return m.Plain()
}

// product fills dst with whole matrices of the result, starting at index from.
func (b *block[T]) product(in *instruction, dst []T, from int) {
	mode, size := gemm.Mode(b.startSum(in, 2, dst, from)), in.M*in.N
	for i := from / size; len(dst) > 0; i, dst = i+1, dst[size:] {
		multiply(gemm.Dense(dst, in.M, in.N), b.matrix(in, 0, i), b.matrix(in, 1, i), mode, in.BFloat16, b.loop.parts > 1)
	}
}

func multiply[T elem.Float](c gemm.Matrix[T], a, b gemm.Operand[T], mode gemm.Mode, bfloat16, serial bool) {
	if serial {
		gemm.SerialProduct(c, a, b, 1, mode, gemm.Precision(bfloat16))
	} else {
		gemm.Product(c, a, b, 1, mode, gemm.Precision(bfloat16))
	}
}
