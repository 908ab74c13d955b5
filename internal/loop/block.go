package loop

import (
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/strided"
	"github.com/gorgonia-rope/rope/internal/vecmath"
)

// operandRegisters is the number of registers for copies of operands, and for subtotals.
const operandRegisters = 2

// A block is the consecutive parts of a loop that one thread is working on.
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
		b.scatter(in, dst, from, false)
	case Scatter:
		adds := b.startSum(in, 1, dst, from)
		if !adds {
			clear(dst)
		}
		b.scatter(in, dst, from, adds)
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
		return elem.Cast[T](b.loop.memory[index]), 0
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
	if at, stride, ok := o.View.EvenlySpaced(from, n); ok && (stride == 1 || stride == 0 && scalar) {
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

// startSum copies operand i, starting at index from, into dst, for the instruction to add
// to. It skips the copy if the two share their memory. It reports false if the
// instruction has no such operand.
func (b *block[T]) startSum(in *instruction, i int, dst []T, from int) bool {
	if i == len(in.In) {
		return false
	}
	o := &in.In[i]
	if data, origin := b.array(o.Array); &data[o.View.Index(from)-origin] != &dst[0] {
		b.copyTo(dst, o, from)
	}
	return true
}

// scatter writes or adds to dst those elements of the operands that belong there. dst is
// the result starting at index from.
func (b *block[T]) scatter(in *instruction, dst []T, from int, add bool) {
	for i, into := range in.Into {
		first, end := into.Before(from), into.Before(from+len(dst))
		if first == end {
			continue
		}
		into.Offset -= from
		x := b.read(in, i, first, end-first)
		if add {
			sum := b.register(1)[:len(x)]
			strided.Copy(sum, dst, into, first)
			vecmath.Combine(vecmath.OpAdd, sum, sum, x)
			x = sum
		}
		strided.Scatter(dst, x, into, first)
	}
}
