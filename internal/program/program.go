// Package program compiles the nodes of a Gorgonia graph into steps on planned
// buffers, and runs them. Packages machine and gradcheck are built on it.
//
// [New] works in four passes:
//
//  1. compile.go turns each node into steps. A step is a kernel of this module
//     (kernel.go), a call to an op's own Do (delegate.go), or one instruction of
//     package loop (lower.go). Reshapes, transposes, slices and broadcasts need no
//     step: they only change the view through which later steps read an array.
//  2. sums.go folds sums into the steps that make their terms. recompute.go computes
//     cheap results again in the backward pass, so that they need not be held.
//  3. fuse.go merges neighbouring instructions into loops.
//  4. plan.go places the results that loops and kernels store, and reuses the
//     memory of those that are no longer needed.
//
// [Program.Run] loads the inputs, runs the steps in order (run.go), and binds the
// results to their nodes (outputs.go and gradients.go).
package program

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/loop"
)

// Options are the settings of a program.
type Options struct {
	// Keep lists nodes that have values after a run. Inputs, their gradients, scalars, and
	// nodes that nothing reads always have them.
	Keep gorgonia.Nodes
	// Gradients, if it is not nil, holds the gradients of the inputs.
	Gradients *GradientStore

	BFloat16     bool // matrix products round their operands to bfloat16
	Evaluating   bool // dropout is off
	Repeatable   bool // every run, of every program, draws the same random numbers for a node
	CheckDefects bool // New refuses a graph that Gorgonia has built wrongly
	WatchNaN     bool // a run fails at the first node whose value holds a NaN
}

// A Program runs on one goroutine at a time.
type Program struct {
	nodes   gorgonia.Nodes
	options Options
	// slicesMoved reports whether a gorgonia.Slice has had its bounds changed since
	// compilation.
	slicesMoved func() bool

	slots  []*slot // all but the constants
	inputs []*slot
	masks  []*dropoutMask
	steps  []*step

	outputs   []*output
	unbound   gorgonia.Nodes // computed nodes that have no value after a run
	gradients []*gradient
	reads     []read

	// memory is the storage of each region during a run, and sizes is its size in bytes.
	memory [regions][]byte
	sizes  [regions]int
	arena  *arena // the scratch that this program last allocated

	frame   graph.Frame // the arguments of the kernel that is running
	largest [1]float64  // room for one float, for WatchNaN
}

// A step computes one or more slots.
type step struct {
	node *gorgonia.Node // the node that an error names
	in   []operand
	out  []*slot // an entry is nil if a kernel's result is not wanted
	run  func(*Program, *step) error

	// canOverwrite reports whether a result may take the buffer of an operand. It is
	// nil if none may.
	canOverwrite func(result, operand int) bool
	// canAdd says that the step is able to add its first result to an extra, last operand.
	// adds says that it has been given that operand.
	canAdd, adds bool
	// isUserOp marks a user's op. retains says that the op may keep the memory of its
	// operands and its result, for a later user's op that computes its gradient.
	isUserOp, retains bool
	// lastUsed lists the slots that no later step needs.
	lastUsed []*slot

	instruction *loop.Op    // until fusion, if the step is one instruction of a loop
	kernel      *kernelCall // if the step is a kernel of this module
}

// maxBytes is more memory than any host has, but less than the size at which make panics.
const maxBytes = 64 << 40

// New compiles the nodes, each of which must come after its operands.
func New(nodes gorgonia.Nodes, options Options) (*Program, error) {
	p := &Program{nodes: nodes, options: options, slicesMoved: introspect.WatchSlices(nodes)}
	p.frame.BFloat16, p.frame.Evaluating, p.frame.Repeatable = options.BFloat16, options.Evaluating, options.Repeatable
	g, err := introspect.DescribeAll(nodes)
	if err == nil {
		err = p.compile(g)
	}
	if err == nil && options.CheckDefects {
		err = g.CheckDefects()
	}
	if err != nil {
		return nil, err
	}
	// WatchNaN must see the value of every node, in order, so it allows no rewriting.
	if !options.WatchNaN {
		p.foldSums()
		p.recompute()
	}
	p.fuse()
	p.plan()
	if total := p.sizes[scratchRegion] + p.sizes[ownRegion] + p.sizes[gradientRegion]; uint64(total) > maxBytes {
		return nil, fmt.Errorf("the graph's values need more than %d TiB, must fit in memory", maxBytes>>40)
	}
	return p, nil
}

// recompile compiles the nodes again, and keeps the memory that still fits.
func (p *Program) recompile() error {
	p.options.CheckDefects = false // slices have moved, but the nodes are those that were checked
	next, err := New(p.nodes, p.options)
	if err != nil {
		return err
	}
	p.detachGradients()
	if next.arena = p.arena; next.sizes[ownRegion] == p.sizes[ownRegion] {
		next.memory[ownRegion] = p.memory[ownRegion]
	}
	*p = *next
	return nil
}

// reads returns the slots that a step reads.
func (st *step) reads() []*slot {
	var slots []*slot
	for _, o := range st.in {
		slots = append(slots, o.slot)
	}
	if st.kernel != nil && st.kernel.forwardResult != nil {
		slots = append(slots, st.kernel.forwardResult)
	}
	return slots
}

// readers returns for each slot the indices of the steps that read it, in order.
func (p *Program) readers() map[*slot][]int {
	readers := map[*slot][]int{}
	for i, st := range p.steps {
		for _, s := range st.reads() {
			readers[s] = append(readers[s], i)
		}
	}
	return readers
}
