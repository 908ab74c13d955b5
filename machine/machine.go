// Package machine runs Gorgonia's graphs at the full speed of their ops.
//
// A [Machine] takes the place of the TapeMachine and of nothing else: graphs,
// Grad, Let, Read, the stock ops and the stock solvers stay Gorgonia's. It plans
// its buffers once, so a warm run of this module's ops allocates nothing, and it
// never overwrites a value that is still needed.
//
// # Values
//
// After a run, and until the same machine's next, Node.Value is right for
// inputs, scalars, nodes that nothing reads, and nodes given to [Keep], and
// Node.Grad is right for inputs. The next run writes to the same storage, so
// clone what must last. Every other node's value is nil. Each run sets the
// gradients anew. Machines on one graph share its nodes, whose values are those
// of the latest run. Close a machine before a stock one runs its graph, or else
// Node.Grad may go on showing this machine's gradient.
//
// Sums of gradients are folded into the ops that make them, so a float32
// gradient can differ in its last bits from the TapeMachine's, or when a term is
// kept.
//
// # Memory
//
// Each machine holds the values that outlast its run, such as its gradients.
// Machines share their scratch: a process holds one block for each run that is
// in progress, of the size that the largest graph needs. Where it saves 100 MiB,
// norms and activations are computed twice, to the same bits.
//
// # Goroutines
//
// A graph and its machines belong to one goroutine at a time. A machine never
// writes to an input, so graphs on several goroutines may share weights.
package machine

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/gemm"
	"github.com/gorgonia-rope/rope/internal/introspect"
	"github.com/gorgonia-rope/rope/internal/program"
)

// ErrNoValue is what an error from RunAll wraps when an input has no value.
var ErrNoValue = program.ErrNoValue

// A Machine is a gorgonia.VM that works on the goroutine that calls it.
type Machine struct {
	program *program.Program
}

var _ gorgonia.VM = (*Machine)(nil)

// An Option changes a setting from its default.
type Option func(*settings)

type settings struct {
	keep                 gorgonia.Nodes
	bfloat16, evaluating bool
}

// Keep makes the values of the nodes last until the next run.
func Keep(nodes ...*gorgonia.Node) Option {
	nodes = slices.Clone(nodes)
	return func(s *settings) { s.keep = append(s.keep, nodes...) }
}

// WithBFloat16 makes the matrix products of this module's ops round their
// operands to bfloat16, and sum in float32. Everything else stays float32. On a
// CPU without the instructions it does nothing; see [Machine.BFloat16].
func WithBFloat16() Option { return func(s *settings) { s.bfloat16 = true } }

// WithEvalMode turns dropout off, as gorgonia.EvalMode does on a stock machine.
// Stock ops with a mode hold it themselves, so they follow a graph's newest machine.
func WithEvalMode() Option { return func(s *settings) { s.evaluating = true } }

// New returns a machine for the nodes that g has now, so call it after
// gorgonia.Grad. It refuses a graph with a node that it cannot run, or from which
// a defect of Gorgonia would get wrong numbers. The error names the node and
// what to use instead.
func New(g *gorgonia.ExprGraph, opts ...Option) (*Machine, error) {
	if g == nil {
		return nil, errors.New("machine: graph is nil, must come from gorgonia.NewGraph")
	}
	var s settings
	for i, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("machine: option %d is nil, must come from this package", i)
		}
		opt(&s)
	}
	nodes := introspect.Needed(g.AllNodes(), s.keep)
	p, err := program.New(nodes, s.keep)
	if err == nil {
		err = introspect.CheckDefects(nodes)
	}
	if err == nil {
		err = introspect.SetTraining(nodes, !s.evaluating)
	}
	if err != nil {
		return nil, fmt.Errorf("machine: %w", err)
	}
	p.Frame.BFloat16, p.Frame.Evaluating = s.bfloat16 && gemm.HasBFloat16(), s.evaluating
	return &Machine{p}, nil
}

// RunAll computes the graph. An error names the node that failed, and wraps the
// cause, even that of a panic. Only inputs then have values, and every KV cache
// is as it was.
func (m *Machine) RunAll() error {
	if m == nil || m.program == nil {
		return errors.New("machine: Machine is nil or zero, must come from New")
	}
	if err := m.program.Run(); err != nil {
		return fmt.Errorf("machine: %w", err)
	}
	return nil
}

// BFloat16 reports whether [WithBFloat16] was given and this CPU can honour it.
func (m *Machine) BFloat16() bool { return m != nil && m.program != nil && m.program.Frame.BFloat16 }

// Reset does nothing, since every run computes.
func (*Machine) Reset() {}

// Close lets go of the scratch memory, as dropping the machine does. The nodes
// keep their values, and a stock machine can then run the graph.
func (m *Machine) Close() error {
	if m != nil && m.program != nil {
		m.program.Release()
	}
	return nil
}
