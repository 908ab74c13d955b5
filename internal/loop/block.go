package loop

import (
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/strided"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// operandRegisters is the number of registers for copies of operands.
const operandRegisters = 2

// A block is the parts of a loop that one thread is working on.
type block[T elem.Float] struct {
	loop        *loop[T]
	within      parallel.Range
	from, parts int
	registers   []T
}

// run computes the block of one instruction's result.
func (b *block[T]) run(in *instruction) {
	from, n := b.from*in.partLen, b.parts*in.partLen
	if in.Accumulates() {
		b.accumulate(in, b.read(in, 0, from, n))
		return
	}
	data, origin := b.array(in.Out)
	dst := data[from-origin:][:n]
	switch in.Kind {
	case Copy:
		b.copyTo(dst, &in.In[0], from)
	case Unary:
		vecmath.Apply(in.Unary, dst, b.read(in, 0, from, n))
	case Binary:
		x := b.readOrScalar(in, 0, from, n, true)
		vecmath.Combine(in.Binary, dst, x, b.readOrScalar(in, 1, from, n, len(x) == n))
	case Dropout:
		vecmath.Drop(dst, b.read(in, 0, from, n), *in.Mask, uint64(from))
	case Softmax:
		vecmath.Softmax(dst, b.read(in, 0, from, n), in.Count, in.Log)
	case SoftmaxGrad:
		vecmath.SoftmaxGrad(dst, b.read(in, 0, from, n), b.read(in, 1, from, n), in.Count, in.Log)
	case Concat:
		b.concat(in, dst, from)
	case Reduce:
		b.reduce(in, dst, from)
	case Product:
		b.product(in, dst, from)
	}
}

// array returns the elements of an array that the block can reach, and the index
// in the array of the first of them.
func (b *block[T]) array(index int) (data []T, origin int) {
	a := &b.loop.arrays[index]
	if a.Stored {
		return dense.Cast[T](b.loop.memory[index]), 0
	}
	return b.register(a.register), b.from * a.partLen
}

func (b *block[T]) register(i int) []T {
	return b.registers[i*b.loop.registerLen:][:b.loop.registerLen]
}

// read returns n elements of operand i. If they do not lie side by side, it copies
// them into a register.
func (b *block[T]) read(in *instruction, i, from, n int) []T {
	return b.readOrScalar(in, i, from, n, false)
}

// readOrScalar is read, but if scalar is set it returns a repeated element only once.
func (b *block[T]) readOrScalar(in *instruction, i, from, n int, scalar bool) []T {
	o := &in.In[i]
	if at, stride, ok := o.View.Run(from, n); ok && (stride == 1 || stride == 0 && scalar) {
		data, origin := b.array(o.Array)
		return data[at-origin:][:1+(n-1)*stride]
	}
	copied := b.register(i % operandRegisters)[:n]
	b.copyTo(copied, o, from)
	return copied
}

func (b *block[T]) copyTo(dst []T, o *Operand, from int) {
	data, origin := b.array(o.Array)
	strided.Copy(dst, data, strided.View{Offset: o.View.Offset - origin, Dims: o.View.Dims}, from)
}

// concat fills dst with the result from element from on, which may be within a row.
func (b *block[T]) concat(in *instruction, dst []T, from int) {
	width := b.loop.arrays[in.Out].Len / in.Outer
	for len(dst) > 0 {
		row, col := from/width, from%width
		rows, n := 1, min(len(dst), width-col)
		if col == 0 && len(dst) >= 2*width {
			rows = len(dst) / width
			n = rows * width
		}
		left := 0 // the column at which the operand starts
		for i := range in.In {
			cols := in.In[i].View.Len() / in.Outer
			if rows > 1 {
				gemm.Copy(gemm.Strided(dst[left:], rows, cols, width), gemm.Dense(b.read(in, i, row*cols, rows*cols), rows, cols))
			} else if start, end := max(left, col), min(left+cols, col+n); start < end {
				b.copyTo(dst[start-col:end-col], &in.In[i], row*cols+start-left)
			}
			left += cols
		}
		dst, from = dst[n:], from+n
	}
}
