package machine

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/program"
)

// An Option changes a setting from its default.
type Option func(*settings)

type settings program.Options

// Keep makes the values of the nodes last until the next run.
func Keep(nodes ...*gorgonia.Node) Option {
	nodes = slices.Clone(nodes)
	return func(s *settings) { s.Keep = append(s.Keep, nodes...) }
}

// WithBFloat16 makes float32 matrix products round their operands to bfloat16, and
// sum in float32. That covers this module's ops, and Gorgonia's Mul and
// BatchedMatMul. Everything else stays float32. The option does nothing on a CPU on
// which it would not be faster; see [Machine.BFloat16].
func WithBFloat16() Option { return func(s *settings) { s.BFloat16 = true } }

// WithEvalMode turns dropout off and makes BatchNorm use its running statistics, as
// gorgonia.EvalMode does on the TapeMachine. The graph's other machines keep their modes.
func WithEvalMode() Option { return func(s *settings) { s.Evaluating = true } }

// WithNaNWatch makes a run fail at the first node whose value holds a NaN, which may
// be an input. The error names the node and wraps [ErrNaN]. To see every node, the
// machine fuses none, which makes it slower.
func WithNaNWatch() Option { return func(s *settings) { s.WatchNaN = true } }

// A GradientStore is memory for the gradients of machines that take turns, such as
// those of one model for several sequence lengths. The zero value is ready to use.
type GradientStore struct{ store program.GradientStore }

// WithSharedGradients puts the gradients of the machine's inputs into a store, so
// that all the machines with that store hold one set between them. Each run ends the
// gradients of the others: their Node.Grad gives nil, and a tensor that it gave before
// is overwritten. So hand the gradients to the solver after each run. A run fails if
// another with the same store is in progress. A nil store shares nothing.
func WithSharedGradients(store *GradientStore) Option {
	return func(s *settings) {
		if s.Gradients = nil; store != nil {
			s.Gradients = &store.store
		}
	}
}
