package loop

import (
	"slices"
	"time"

	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	// blockBytes is the size of a block of the largest array. The first-level cache
	// holds several.
	blockBytes = 8 << 10
	// maxRanges bounds the number of ranges of blocks that are divided among threads.
	maxRanges = 128
	// minRangeRows is the least number of rows that a range adds to its partial sums. It
	// keeps all the partial sums small compared with the operand.
	minRangeRows = 16
)

// A Loop runs on one goroutine at a time, and allocates nothing once warm.
type Loop interface {
	// Run computes the stored results. It takes the memory of each array, by its
	// index, and ignores the entries of arrays that are not stored.
	Run(memory [][]byte)
}

type loop[T elem.Float] struct {
	code   []instruction
	arrays []array

	parts, blockParts, rangeParts int
	cost                          time.Duration // on one thread

	registers, registerLen int
	partialsLen            int

	// These are set during a run.
	memory   [][]byte
	partials []T
}

type array struct {
	Array
	partLen  int
	register int // unless it is stored
}

type instruction struct {
	Instruction
	partLen  int            // of the result, or of the operand if the result accumulates
	partials int            // the start of its partial sums, one row for each range
	factors  [2]matrixBatch // of a Product
}

// New returns a loop that runs the code in the given number of parts. That must
// divide [Op.Parts] of each instruction, and [Op.PartsReading] of each operand that
// the code computes.
func New[T elem.Float](code []Instruction, arrays []Array, parts int) Loop {
	l := &loop[T]{parts: parts}
	for _, a := range arrays {
		l.arrays = append(l.arrays, array{Array: a, partLen: a.Len / parts})
	}
	for _, in := range code {
		compiled := instruction{Instruction: in, partLen: l.arrays[in.Out].partLen}
		if in.Accumulates() {
			compiled.partLen = in.Count * in.Inner / parts
		}
		if in.Kind == Product {
			compiled.factors[0], _ = matrixBatchOf(in.In[0].View, in.Outer, in.M, in.K)
			compiled.factors[1], _ = matrixBatchOf(in.In[1].View, in.Outer, in.K, in.N)
		}
		l.code, l.cost = append(l.code, compiled), l.cost+cost[T](&in.Op, arrays[in.Out].Len)
	}
	l.chooseBlocks()
	l.assignRegisters(code, arrays)
	return l
}

// cost estimates the time of an instruction on one thread.
func cost[T elem.Float](op *Op, out int) time.Duration {
	bytesPerNanosecond := 64
	switch op.Kind {
	case Product:
		return time.Duration(int64(out) * int64(op.K) * int64(elem.Size[T]()) / (4 * gemm.PerNanosecond))
	case Unary, Dropout, Softmax:
		bytesPerNanosecond = 16
	}
	return time.Duration(op.Span(out) * elem.Size[T]() / bytesPerNanosecond)
}

// chooseBlocks sets the number of parts in a block and in a range.
func (l *loop[T]) chooseBlocks() {
	partLen, tileParts, leastRange := 1, 1, 1
	for _, in := range l.code {
		partLen = max(partLen, in.Span(l.arrays[in.Out].Len)/l.parts)
		if in.Accumulates() && in.Inner > 1 {
			leastRange = max(leastRange, minRangeRows*l.parts/in.Count)
		}
		for _, o := range in.In {
			if in.Kind != Product {
				tileParts = max(tileParts, parallel.Ranges(o.View.MinCopyLen(), max(1, o.View.Len()/l.parts)))
			}
		}
	}
	l.blockParts = max(1, blockBytes/elem.Size[T]()/partLen)
	if line := pool.CacheLine / elem.Size[T](); l.blockParts > line {
		l.blockParts -= l.blockParts % line
	}
	l.blockParts = min(l.parts, roundUp(l.blockParts, tileParts))
	l.rangeParts = roundUp(max(leastRange, parallel.Ranges(l.parts, maxRanges)), l.blockParts)
	for i := range l.code {
		if in := &l.code[i]; in.Accumulates() {
			in.partials, l.partialsLen = l.partialsLen, l.partialsLen+l.ranges()*in.Inner
		}
	}
}

func roundUp(n, unit int) int { return parallel.Ranges(n, unit) * unit }

func (l *loop[T]) ranges() int { return parallel.Ranges(l.parts, l.rangeParts) }

// assignRegisters gives a register to each result that is not stored. A register is
// used again after the last instruction that reads it.
func (l *loop[T]) assignRegisters(code []Instruction, arrays []Array) {
	holders := make([]int, operandRegisters) // the array in each register
	blockLen := 0
	for at, in := range l.code {
		blockLen = max(blockLen, l.scratchLen(&in))
		out := &l.arrays[in.Out]
		if out.Stored {
			continue
		}
		free := slices.IndexFunc(holders[operandRegisters:], func(holder int) bool {
			return !reads(code[at:], holder) || CanOverwrite(code[at:], arrays, in.Out, holder)
		})
		if free < 0 {
			free, holders = len(holders)-operandRegisters, append(holders, 0)
		}
		out.register = operandRegisters + free
		holders[out.register], blockLen = in.Out, max(blockLen, out.partLen*l.blockParts)
	}
	l.registers, l.registerLen = len(holders), roundUp(blockLen, pool.CacheLine/elem.Size[T]())
}

// scratchLen returns how many elements an instruction needs in the first registers.
func (l *loop[T]) scratchLen(in *instruction) (n int) {
	switch {
	case in.Kind == Copy, in.Kind == Product:
		return 0
	case in.readsByRows(0):
		return in.partLen * l.blockParts
	case in.Kind == Reduce:
		n = in.Inner
	}
	for _, o := range in.In {
		if !o.View.IsContiguous() {
			n = max(n, o.View.Len()/l.parts*l.blockParts)
		}
	}
	return n
}

func reads(code []Instruction, array int) bool {
	return slices.ContainsFunc(code, func(in Instruction) bool {
		return slices.ContainsFunc(in.In, func(o Operand) bool { return o.Array == array })
	})
}

// CanOverwrite reports whether the result with index out may have the memory of the
// input with index in. Each block of the input must have been read for the last
// time when the same block of the result is written.
func CanOverwrite(code []Instruction, arrays []Array, out, in int) bool {
	written := false
	for _, instr := range code {
		for i, o := range instr.In {
			if o.Array == in && (written || !o.View.IsWhole(arrays[in].Len) || instr.readsByRows(i) || instr.Out == out && !instr.inPlace(i)) {
				return false
			}
		}
		written = written || instr.Out == out
	}
	return arrays[out].Len == arrays[in].Len
}

func (l *loop[T]) Run(memory [][]byte) {
	l.memory = memory
	if l.partialsLen == 0 {
		parallel.DoRanges(l, l.parts, l.rangeParts, l.cost)
		return
	}
	var loan pool.Loan
	l.partials, loan = pool.Borrow[T](l.partialsLen)
	parallel.DoRanges(l, l.parts, l.rangeParts, l.cost)
	for i := range l.code {
		if in := &l.code[i]; in.Accumulates() {
			reduceColumns(in.Binary, elem.Cast[T](memory[in.Out]), l.partials[in.partials:][:l.ranges()*in.Inner])
		}
	}
	l.partials = nil
	loan.Release()
}

// RunRange implements parallel.RangeTask.
func (l *loop[T]) RunRange(r parallel.Range) {
	b := block[T]{loop: l, within: r}
	if l.registerLen > 0 {
		var loan pool.Loan
		b.registers, loan = pool.Borrow[T](l.registers * l.registerLen)
		defer loan.Release()
	}
	for b.from = r.From; b.from < r.To; b.from += l.blockParts {
		b.parts = min(l.blockParts, r.To-b.from)
		for i := range l.code {
			b.run(&l.code[i])
		}
	}
}
