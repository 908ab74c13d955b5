package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// AdamW is the solver of Loshchilov and Hutter, "Decoupled Weight Decay
// Regularization", with the arithmetic and the defaults of torch.optim.AdamW.
//
// It knows a weight by its tensor, so one solver serves all the graphs that
// share a set of [Weights]. It is not safe for concurrent use.
type AdamW struct {
	rate, beta1, beta2, epsilon float64
	decay, clipNorm             float64
	exempt                      func(name string, shape tensor.Shape) bool
	runsPerUpdate               int

	state solverState
	norm  float64
	pass  solverPass
}

var _ gorgonia.Solver = (*AdamW)(nil)

// ErrNotFinite is wrapped by the error of a step with a gradient that holds NaN
// or an infinity, or whose square could overflow: in float32, a norm above 1e18
// after clipping. Training can go on with the next batch.
var ErrNotFinite = errors.New("is not finite")

// An AdamWOption is a setting of [NewAdamW].
type AdamWOption func(*AdamW)

// WithWeightDecay shrinks every weight by the fraction rate*d in each update.
// The default is 0.01.
func WithWeightDecay(d float64) AdamWOption { return func(a *AdamW) { a.decay = d } }

// WithoutDecay exempts from decay the weights for which exempt returns true. It
// is asked once for each weight, with the name of its node.
func WithoutDecay(exempt func(name string, shape tensor.Shape) bool) AdamWOption {
	return func(a *AdamW) { a.exempt = exempt }
}

// WithClipNorm scales the gradients of an update so that their norm, taken over
// all weights together, is at most n, as torch.nn.utils.clip_grad_norm_ does.
// By default nothing is clipped.
func WithClipNorm(n float64) AdamWOption { return func(a *AdamW) { a.clipNorm = n } }

// WithBetas sets how slowly the averages of the gradient and of its square
// forget. The defaults are 0.9 and 0.999.
func WithBetas(beta1, beta2 float64) AdamWOption {
	return func(a *AdamW) { a.beta1, a.beta2 = beta1, beta2 }
}

// WithEpsilon sets the term that keeps an update's divisor above zero. The
// default is 1e-8.
func WithEpsilon(epsilon float64) AdamWOption { return func(a *AdamW) { a.epsilon = epsilon } }

// WithAccumulation makes one update from the mean gradient of several runs.
// Call [AdamW.Step] after each run, as always: only the last of them changes
// the weights. The default is 1.
func WithAccumulation(runs int) AdamWOption { return func(a *AdamW) { a.runsPerUpdate = runs } }

// NewAdamW returns a solver with the given learning rate.
func NewAdamW(rate float64, opts ...AdamWOption) (*AdamW, error) {
	a := &AdamW{beta1: 0.9, beta2: 0.999, epsilon: 1e-8, decay: 0.01, clipNorm: math.Inf(1), runsPerUpdate: 1}
	for i, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("nn: option %d of AdamW is nil", i)
		}
		opt(a)
	}
	// Anything smaller is lost in float32 once it is corrected for the first step.
	const minEpsilon = 1e-30
	switch {
	case !(a.decay >= 0 && a.decay <= math.MaxFloat32):
		return nil, fmt.Errorf("nn: weight decay is %v, must be finite and not negative", a.decay)
	case !(a.clipNorm > 0):
		return nil, fmt.Errorf("nn: clip norm is %v, must be positive", a.clipNorm)
	case !(a.beta1 >= 0 && a.beta1 < 1 && a.beta2 >= 0 && a.beta2 < 1):
		return nil, fmt.Errorf("nn: betas are %v and %v, must be at least 0 and below 1", a.beta1, a.beta2)
	case !(a.epsilon >= minEpsilon && a.epsilon <= math.MaxFloat32):
		return nil, fmt.Errorf("nn: epsilon is %v, must be finite and at least %v", a.epsilon, minEpsilon)
	case a.runsPerUpdate < 1:
		return nil, fmt.Errorf("nn: accumulation is over %d runs, must be at least 1", a.runsPerUpdate)
	}
	if err := a.SetRate(rate); err != nil {
		return nil, err
	}
	return a, nil
}

// SetRate changes the learning rate from the next update on.
func (a *AdamW) SetRate(rate float64) error {
	if !(rate >= 0 && rate <= math.MaxFloat32) {
		return fmt.Errorf("nn: learning rate is %v, must be finite and not negative", rate)
	}
	a.rate = rate
	return nil
}

// GradientNorm returns the norm of the latest update's gradients, before clipping.
func (a *AdamW) GradientNorm() float64 { return a.norm }

// Step updates the weights in place, from the gradients of the latest run. Get
// the argument from [gorgonia.NodesToValueGrads]. Different nodes that hold one
// tensor are one weight, whose gradient is the sum of theirs.
//
// After an error the weights and the solver's state are as they were. Gradients
// that would add up over runs, as with BindDualValues and on a LispMachine, are
// set to zero, also when they are refused with [ErrNotFinite].
//
// Step uses every thread, gives the same bits on any number of them, and
// allocates nothing once it has seen its weights.
func (a *AdamW) Step(model []gorgonia.ValueGrad) error {
	if err := a.step(model); err != nil {
		return fmt.Errorf("nn: %w", err)
	}
	return nil
}

// maxFloat32Norm keeps the average of a gradient's square finite, with room for
// a weight that sums the gradients of several nodes.
const maxFloat32Norm = 1e18

func (a *AdamW) step(model []gorgonia.ValueGrad) error {
	if a.runsPerUpdate == 0 {
		return errors.New("the solver is empty, must come from NewAdamW")
	}
	defer a.pass.release()
	tied, err := a.gather(model)
	if err != nil {
		return err
	}
	defer a.pass.clearGradients()
	gradients, runs := a.pass.gradients, a.state.runs+1
	norm, err := a.pass.norm(gradients)
	if err != nil {
		return err
	}
	if min(norm, a.clipNorm) > maxFloat32Norm && slices.ContainsFunc(gradients, func(g slotGradient) bool { return g.dtype == tensor.Float32 }) {
		return fmt.Errorf("the gradients' norm is %.3g, must be at most %g once clipped, lest float32 get a square that %w", norm, maxFloat32Norm, ErrNotFinite)
	}

	if tied || runs > 1 || a.runsPerUpdate > 1 {
		if runs < a.runsPerUpdate {
			a.pass.accumulate()
			a.state.runs = runs
			return nil
		}
		if gradients, err = a.pass.totals(a.state.slots); err != nil {
			return err
		}
		defer a.state.dropSums()
		if norm, err = a.pass.norm(gradients); err != nil {
			return err
		}
	}

	a.norm = norm / float64(runs)
	a.update(gradients, min(1, a.clipNorm/(a.norm+1e-6))/float64(runs))
	return nil
}

// gather finds the slot and the gradient of each node, and reports whether any
// slot has several.
func (a *AdamW) gather(model []gorgonia.ValueGrad) (tied bool, err error) {
	if len(model) == 0 {
		return false, errors.New("AdamW has no weights to update")
	}
	for _, s := range a.state.slots {
		s.listed = false
	}
	for i, item := range model {
		node, isNode := item.(*gorgonia.Node)
		if item == nil || isNode && node == nil {
			return false, fmt.Errorf("weight %d is nil, must be a node", i)
		}
		s, err := a.state.slotOf(item, a.exempt)
		if err != nil {
			return false, fmt.Errorf("weight %s %w", describeWeight(nameOfWeight(item), i), err)
		}
		if s.listed && isNode && a.pass.has(node) {
			continue
		}
		if err := a.pass.add(s, item); err != nil {
			return false, fmt.Errorf("the gradient of weight %s %w", describeWeight(s.name, i), err)
		}
		tied, s.listed = tied || s.listed, true
	}
	return tied, a.state.checkRestored()
}

// describeWeight is for errors: the name of a weight, or else its place.
func describeWeight(name string, index int) string {
	if name == "" {
		return fmt.Sprint(index)
	}
	return fmt.Sprintf("%q", name)
}
