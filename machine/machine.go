// Package machine runs Gorgonia's graphs, in place of the TapeMachine and many times
// faster. Graphs, Grad, Let, Read and the solvers stay Gorgonia's.
//
// A [Machine] computes this module's ops, and most of Gorgonia's own, with vector
// kernels on every core. It fuses chains of elementwise ops, reads transposes, slices
// and broadcasts without copying them, and skips the gradients that nobody asked for.
// It plans its memory once, so a warm run of these ops allocates nothing. Results
// have the same bits on any number of threads.
//
// # Values
//
// After a run, Node.Value is set for inputs, scalars, nodes that nothing reads, and
// nodes given to [Keep]. It is nil for every other node. Node.Grad is set for inputs.
// The machine's next run writes to the same memory, so clone a value that must last.
// Each run sets the gradients anew, and does not add to those of the last.
//
// Several machines may run one graph. Its nodes then show the values of the latest
// run. Close a machine before a TapeMachine or a LispMachine runs its graph, or else
// Node.Grad may go on showing this machine's gradient.
//
// The order in which a sum takes its terms depends on which ops are fused. So a
// result can differ in its last bits from the TapeMachine's, and can change in its
// last bits with [Keep] or [WithNaNWatch].
//
// # Memory
//
// Each machine holds the values that outlast its run, such as its gradients, unless
// it has [WithSharedGradients]. All machines share the memory for intermediate
// values: a process holds one block for each run that is in progress, as large as its
// largest graph needs. The backward pass computes large elementwise results again instead of
// holding them, with the same bits. If it saves at least 100 MiB, it does so for the norms and
// activations of package nn too.
//
// # Goroutines
//
// A graph and its machines belong to one goroutine at a time. A machine never
// writes to an input, so graphs on several goroutines may share weights.
package machine

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/option"
	"github.com/gorgonia-rope/rope/internal/program"
)

var (
	// ErrNoValue is what an error from RunAll wraps when an input has no value.
	ErrNoValue = program.ErrNoValue
	// ErrNaN is what an error from RunAll wraps when [WithNaNWatch] finds a NaN.
	ErrNaN = program.ErrNaN
)

// A Machine is a gorgonia.VM that works on the goroutine that calls it.
type Machine struct {
	program  *program.Program
	modes    *introspect.Modes
	bfloat16 bool
}

var _ gorgonia.VM = (*Machine)(nil)

// New returns a machine for the nodes that g has now, so call it after
// gorgonia.Grad. It refuses a graph with a node that it cannot run, or to which a
// defect of Gorgonia would give wrong numbers. The error names the node, and what
// to use instead.
func New(g *gorgonia.ExprGraph, opts ...Option) (*Machine, error) {
	m, err := compile(g, opts)
	if err != nil {
		return nil, fmt.Errorf("machine: %w", err)
	}
	return m, nil
}

func compile(g *gorgonia.ExprGraph, opts []Option) (*Machine, error) {
	if g == nil {
		return nil, errors.New("graph is nil, must come from gorgonia.NewGraph")
	}
	if err := introspect.CheckVersion(); err != nil {
		return nil, err
	}
	s := settings{CheckDefects: true}
	if err := option.Apply(&s, opts); err != nil {
		return nil, err
	}
	s.BFloat16 = s.BFloat16 && gemm.HasBFloat16()

	nodes := introspect.Needed(g.AllNodes(), s.Keep)
	p, err := program.New(nodes, program.Options(s))
	if err != nil {
		return nil, err
	}
	modes, err := introspect.NewModes(nodes, !s.Evaluating)
	if err != nil {
		return nil, err
	}
	return &Machine{p, modes, s.BFloat16}, nil
}

// RunAll computes the graph. An error names the node that failed, and wraps the
// cause, even that of a panic. After an error only the inputs have values, and every
// KV cache is as it was before the run.
func (m *Machine) RunAll() error {
	if m == nil || m.program == nil {
		return errors.New("machine: Machine is nil or zero, must come from New")
	}
	if err := m.modes.During(m.program.Run); err != nil {
		return fmt.Errorf("machine: %w", err)
	}
	return nil
}

// BFloat16 reports whether [WithBFloat16] was given and is in effect on this CPU.
func (m *Machine) BFloat16() bool { return m != nil && m.bfloat16 }

// Reset does nothing, because every run computes the whole graph.
func (*Machine) Reset() {}

// Close lets go of the memory for intermediate values, as dropping the machine does.
// The nodes keep their values, and a TapeMachine or a LispMachine can then run the graph.
func (m *Machine) Close() error {
	if m != nil && m.program != nil {
		m.program.Release()
	}
	return nil
}
