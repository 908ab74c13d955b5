package nn

import (
	"errors"
	"fmt"
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/option"
)

// AdamW is the solver of Loshchilov and Hutter, "Decoupled Weight Decay
// Regularization", with the arithmetic and the defaults of torch.optim.AdamW.
//
// It identifies a weight by its tensor, so one solver serves all the graphs that
// share a set of [Weights]. It is not safe for concurrent use. Its methods use all
// threads, give the same bits on any number of them, and allocate nothing once
// they have seen the weights.
type AdamW struct {
	rate, beta1, beta2, epsilon float64
	decay, clipNorm             float64
	noDecay                     func(name string, shape tensor.Shape) bool
	rateFactor                  func(name string, shape tensor.Shape) float64

	state solverState
	norm  float64

	// These are reused by each call, so that it need not allocate.
	gradients, totals []paramGradient
	pass              solverPass
}

var _ gorgonia.Solver = (*AdamW)(nil)

// ErrNotFinite is wrapped by the error for a gradient that holds a NaN or an
// infinity. It also stands for float32 gradients that could overflow: a norm above
// 1e18 after clipping, or above 1e30 after the weighting of [AdamW.Accumulate].
// Training can go on with the next batch.
var ErrNotFinite = errors.New("is not finite")

// An AdamWOption is a setting of [NewAdamW].
type AdamWOption func(*AdamW)

// WithWeightDecay shrinks every weight by the fraction rate*d in each update.
// The default is 0.01.
func WithWeightDecay(d float64) AdamWOption { return func(a *AdamW) { a.decay = d } }

// WithoutDecay exempts from decay the weights for which exempt returns true. It
// is called once for each weight, with the name of the first node that holds it.
func WithoutDecay(exempt func(name string, shape tensor.Shape) bool) AdamWOption {
	return func(a *AdamW) { a.noDecay = exempt }
}

// WithRateFactor multiplies each weight's learning rate by what factor returns,
// for example 10 for a new head and 1 for the rest. Weight decay uses that rate too,
// as in PyTorch's parameter groups. factor is called like the function of
// [WithoutDecay].
func WithRateFactor(factor func(name string, shape tensor.Shape) float64) AdamWOption {
	return func(a *AdamW) { a.rateFactor = factor }
}

// WithClipNorm scales the gradients of an update so that their norm, taken over
// all weights together, is at most n, as torch.nn.utils.clip_grad_norm_ does.
// By default nothing is clipped.
func WithClipNorm(n float64) AdamWOption { return func(a *AdamW) { a.clipNorm = n } }

// WithBetas sets the decay rates of the moving averages of the gradient and of
// its square. The defaults are 0.9 and 0.999.
func WithBetas(beta1, beta2 float64) AdamWOption {
	return func(a *AdamW) { a.beta1, a.beta2 = beta1, beta2 }
}

// WithEpsilon sets the term that keeps an update's divisor above zero. The
// default is 1e-8.
func WithEpsilon(epsilon float64) AdamWOption { return func(a *AdamW) { a.epsilon = epsilon } }

// NewAdamW returns a solver with the given learning rate.
func NewAdamW(rate float64, opts ...AdamWOption) (*AdamW, error) {
	a := &AdamW{beta1: 0.9, beta2: 0.999, epsilon: 1e-8, decay: 0.01, clipNorm: math.Inf(1), state: newSolverState()}
	if err := option.Apply(a, opts); err != nil {
		return nil, fmt.Errorf("nn: AdamW: %w", err)
	}
	// A smaller epsilon can underflow in float32 after the first step's bias correction.
	const minEpsilon = 1e-30
	switch {
	case !isRate(a.decay):
		return nil, fmt.Errorf("nn: weight decay is %v, must be finite and not negative", a.decay)
	case !(a.clipNorm > 0):
		return nil, fmt.Errorf("nn: clip norm is %v, must be positive", a.clipNorm)
	case !(a.beta1 >= 0 && a.beta1 < 1 && a.beta2 >= 0 && a.beta2 < 1):
		return nil, fmt.Errorf("nn: betas are %v and %v, must be at least 0 and below 1", a.beta1, a.beta2)
	case !(a.epsilon >= minEpsilon && a.epsilon <= math.MaxFloat32):
		return nil, fmt.Errorf("nn: epsilon is %v, must be finite and at least %v", a.epsilon, minEpsilon)
	}
	if err := a.SetRate(rate); err != nil {
		return nil, err
	}
	return a, nil
}

func isRate(x float64) bool { return x >= 0 && x <= math.MaxFloat32 }

// SetRate changes the learning rate from the next update on.
func (a *AdamW) SetRate(rate float64) error {
	if !isRate(rate) {
		return fmt.Errorf("nn: learning rate is %v, must be finite and not negative", rate)
	}
	a.rate = rate
	return nil
}

// GradientNorm returns the norm of the latest update's gradients, before clipping.
func (a *AdamW) GradientNorm() float64 { return a.norm }

// Step updates the weights in place from the gradients of the latest run. It is
// [AdamW.Accumulate] with a weight of 1 followed by [AdamW.Update], except that it
// does not copy the gradients unless it has others to add them to.
func (a *AdamW) Step(model []gorgonia.ValueGrad) error {
	return a.do(func() error { return a.accumulate(model, 1, true) })
}

// Accumulate adds the gradients of the latest run, times weight, to those that
// wait for the next [AdamW.Update]. Get model from [gorgonia.NodesToValueGrads].
// Different nodes that hold one tensor are one weight, whose gradient is the sum of
// theirs. Successive calls may be for different graphs.
//
// If the loss is a mean over labels, pass the run's number of labels as weight. The
// update is then that of one large batch. weight is from 1e-12 to 1e12, or 0 to add
// nothing.
//
// After an error the weights and the solver's state are unchanged. Gradients that
// would add up over runs, as with BindDualValues and on a LispMachine, are set to
// zero, also when they are refused with [ErrNotFinite].
func (a *AdamW) Accumulate(model []gorgonia.ValueGrad, weight float64) error {
	if weight != 0 && !(weight >= minRunWeight && weight <= maxRunWeight) {
		return fmt.Errorf("nn: the weight of the run is %v, must be 0 or from %g to %g", weight, minRunWeight, maxRunWeight)
	}
	return a.do(func() error { return a.accumulate(model, weight, false) })
}

// Update updates the weights in place from the weighted mean of the gradients
// that [AdamW.Accumulate] has added since the last update. A weight that was in
// only some of the runs counts as having a gradient of zero in the others. If
// nothing has been added, Update does nothing.
func (a *AdamW) Update() error {
	return a.do(func() error {
		if err := a.bindRestored(); err != nil || a.state.accumulated == 0 {
			return err
		}
		return a.updateFromSums()
	})
}

var errEmptySolver = errors.New("nn: the solver is empty, must come from NewAdamW")

// do checks the solver, makes the call, cleans up after it and prefixes its error.
func (a *AdamW) do(call func() error) error {
	if a == nil || a.epsilon == 0 {
		return errEmptySolver
	}
	defer a.dropGradients()
	if err := call(); err != nil {
		return fmt.Errorf("nn: %w", err)
	}
	return nil
}
