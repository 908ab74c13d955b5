package nn

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/tensorfile"
)

// A restoredState is what a solver needs to match a checkpoint's state to a model.
type restoredState struct {
	// expected has the names that the checkpoint knows. The next call must have a
	// weight with one of them, and then clears it.
	expected map[string]bool
	// checkpoint is set until the next update, if Restore came in the middle of an
	// accumulation. That update may be for weights that have been in no call since.
	checkpoint Weights
	// modelIsCopy says that a call had another tensor than the checkpoint's of that name.
	modelIsCopy bool
}

// Restore replaces the solver's state with a copy of the one that [WithSolver]
// saved. With the same rate, options and gradients, training then goes on bit for
// bit, also from the middle of an accumulation.
//
// Each weight finds its state by the name of its node, or by a name that is tied to
// that one in c.Weights. A weight without a state starts afresh. The next call that
// takes gradients fails if the checkpoint knows none of its weights' names.
//
// A weight may have accumulated gradients and be in no later call before the next
// update. The solver then updates its tensor in c.Weights, or the one that
// [Weights.CopyFrom] copied that to, whichever the other calls show to be the model's.
// If they do not show it, the update is an error that changes nothing. To leave no
// doubt, set c.Weights to the model's weights before Restore. That is required if
// you have copied the values yourself.
func (a *AdamW) Restore(c *Checkpoint) error {
	if a == nil {
		return errEmptySolver
	}
	if c == nil || c.solver == nil {
		return errors.New("nn: the checkpoint has no solver's state, must be saved with WithSolver")
	}
	st := newSolverState()
	if st.accumulated = c.solver.accumulated; st.accumulated > 0 {
		st.checkpoint = c.Weights
	}
	st.expected = map[string]bool{}
	for i, saved := range c.solver.params {
		p := *saved
		p.order, p.mean, p.variance, p.sum = i, slices.Clone(p.mean), slices.Clone(p.variance), slices.Clone(p.sum)
		st.params, st.byName[p.name] = append(st.params, &p), &p
		st.expected[p.name] = true
	}
	// If the nodes had the names of c.Weights, training may resume with any of those.
	if len(st.params) > 0 && c.Weights[st.params[0].name] != nil {
		for name := range c.Weights {
			st.expected[name] = true
		}
	}
	for _, names := range tensorfile.Ties(c.Weights) {
		var found *param
		for _, name := range names {
			found = cmp.Or(found, st.byName[name])
		}
		for _, name := range names {
			st.byName[name] = cmp.Or(st.byName[name], found)
		}
	}
	a.state = st
	return nil
}

// checkNames refuses a restored state that belongs to none of the weights, since
// they would all start afresh without a sign of it.
func (st *solverState) checkNames(gradients []paramGradient) error {
	if len(st.expected) > 0 && !slices.ContainsFunc(gradients, func(g paramGradient) bool { return st.expected[g.name] }) {
		return fmt.Errorf("no weight has a name of the restored state, such as %q: name the nodes as they were saved", st.params[0].name)
	}
	st.expected = nil
	return nil
}

// bindRestored finds the tensor of each weight that has a restored sum of
// gradients and has been in no call since.
func (a *AdamW) bindRestored() error {
	for _, p := range a.state.params {
		if p.value != nil || len(p.sum) == 0 {
			continue
		}
		if t := a.state.tensorInModel(p.name); t != nil {
			if _, err := a.paramOf(t, func() string { return p.name }, nil); err != nil {
				return fmt.Errorf("weight %q %w", p.name, err)
			}
		}
		if p.value == nil {
			return fmt.Errorf("weight %q has accumulated gradients, but the solver cannot tell which tensor is the model's: "+
				"set the checkpoint's Weights to the model's before Restore, or call Accumulate before Update", p.name)
		}
	}
	return nil
}

// tensorInModel returns the tensor that is being trained under a name of the
// checkpoint, or nil if that is in doubt.
func (st *solverState) tensorInModel(name string) *tensor.Dense {
	loaded := st.checkpoint[name]
	copied := copyOf(loaded)
	if copied == nil && !st.modelIsCopy {
		return loaded
	}
	// The copy may be the model, or only a reference model or a moving average.
	isTrained := func(t *tensor.Dense) bool { return t != nil && st.byAddress[t.Uintptr()] != nil }
	for other, t := range copied {
		if isTrained(t) {
			return copied[name]
		} else if isTrained(st.checkpoint[other]) {
			return loaded
		}
	}
	return nil
}

// copies has a key for each tensor that Load has read from the middle of an
// accumulation, for as long as that tensor lives. The value is the Weights that
// CopyFrom last copied it to, or nil. It is global because CopyFrom sees only
// tensors, and neither the checkpoint nor the solver.
var copies sync.Map // from weak.Pointer[tensor.Dense] to Weights

// watchCopies makes recordCopy take note of the tensors of w.
func watchCopies(w Weights) {
	for _, t := range w {
		key := weak.Make(t)
		copies.Store(key, Weights(nil))
		runtime.AddCleanup(t, func(key weak.Pointer[tensor.Dense]) { copies.Delete(key) }, key)
	}
}

func recordCopy(from *tensor.Dense, to Weights) {
	if _, watched := copies.Load(weak.Make(from)); watched {
		copies.Store(weak.Make(from), to)
	}
	runtime.KeepAlive(from) // or its cleanup could come before the Store
}

func copyOf(t *tensor.Dense) Weights {
	value, _ := copies.Load(weak.Make(t))
	w, _ := value.(Weights)
	return w
}
