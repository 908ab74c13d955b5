package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
)

// The stored form of a solver. These names, and what they mean in version 1,
// never change. docs/training.md describes them, and testdata has such files.
const (
	solverKey      = "__adamw__" // its key in the metadata, and the prefix of its tensors
	meanPrefix     = solverKey + ".mean."
	variancePrefix = solverKey + ".variance."
	sumPrefix      = solverKey + ".sum."
	solverVersion  = 1
)

// storedSolver is the JSON under solverKey.
type storedSolver struct {
	Version int            `json:"version"`
	Runs    float64        `json:"runs"`    // in the sums, each counted by its weight
	Weights []storedWeight `json:"weights"` // in the order in which their sums enter the norm
}

type storedWeight struct {
	Name  string `json:"name"`
	Steps int    `json:"steps"`
}

// checkTrained requires w, unless it is empty, to hold every tensor that the
// solver has trained.
func (st *solverState) checkTrained(w Weights) error {
	// A trained tensor may be a view of part of a saved one.
	holds := func(t *tensor.Dense, p *param) bool {
		return t != nil && p.value.Uintptr()-elem.Address(t.Raw) < uintptr(len(t.Raw))
	}
	for _, p := range st.params {
		if len(w) == 0 || p.value == nil || holds(w[p.name], p) {
			continue
		}
		if w[p.name] != nil {
			return fmt.Errorf("the solver trained another tensor than weight %q: save the Weights that the graph was built on", p.name)
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(w)), func(t *tensor.Dense) bool { return holds(t, p) }) {
			return fmt.Errorf("the solver trained weight %q, which the weights lack: add it, or pass nil to save the solver alone", p.name)
		}
	}
	return nil
}

// encode adds the state to the tensors and the metadata of a file.
func (st *solverState) encode(tensors Weights, metadata map[string]string) error {
	stored := storedSolver{Version: solverVersion, Runs: st.accumulated}
	for _, p := range st.params {
		if p.name == "" {
			return fmt.Errorf("the solver has a weight of shape %v without a name: give its node gorgonia.WithName", p.shape)
		}
		stored.Weights = append(stored.Weights, storedWeight{p.name, p.steps})
		for prefix, raw := range map[string][]byte{meanPrefix: p.mean, variancePrefix: p.variance, sumPrefix: p.sum} {
			if len(raw) > 0 {
				tensors[prefix+p.name] = dense.Over(p.dtype, p.shape, raw)
			}
		}
	}
	text, err := json.Marshal(stored)
	metadata[solverKey] = string(text)
	return err
}

// decodeSolver takes the solver, if any, out of the weights and the metadata.
func (c *Checkpoint) decodeSolver() error {
	if text, ok := c.Metadata[solverKey]; ok {
		delete(c.Metadata, solverKey)
		var stored storedSolver
		switch err := json.Unmarshal([]byte(text), &stored); {
		case stored.Version > solverVersion:
			return fmt.Errorf("has version %d, which needs a later release: this one reads up to %d", stored.Version, solverVersion)
		case err != nil:
			return fmt.Errorf("is damaged: %w", err)
		case stored.Version < 1 || stored.Runs != 0 && !(stored.Runs >= minRunWeight && stored.Runs <= maxFloat32Term):
			return fmt.Errorf("is damaged: it has version %d and %v runs", stored.Version, stored.Runs)
		}
		c.solver = &solverState{accumulated: stored.Runs}
		for _, w := range stored.Weights {
			if err := c.decodeParam(w); err != nil {
				return fmt.Errorf("is damaged: weight %q %w", w.Name, err)
			}
		}
	}
	for _, name := range c.Weights.names() {
		if strings.HasPrefix(name, solverKey) {
			return fmt.Errorf("is damaged: its metadata does not list tensor %q", name)
		}
	}
	return nil
}

// maxStoredSteps leaves the counter of steps room to grow.
const maxStoredSteps = math.MaxInt / 2

func (c *Checkpoint) decodeParam(w storedWeight) error {
	mean := c.Weights[meanPrefix+w.Name]
	switch {
	case w.Steps < 0 || w.Steps > maxStoredSteps:
		return fmt.Errorf("has had %d steps", w.Steps)
	case mean == nil || c.Weights[variancePrefix+w.Name] == nil:
		return errors.New("lacks its mean or its variance")
	case !dense.IsFloat(mean.Dtype()):
		return fmt.Errorf("has a mean of dtype %v", mean.Dtype())
	case c.Weights[sumPrefix+w.Name] != nil && c.solver.accumulated == 0:
		return errors.New("has a sum of no runs")
	}
	p := &param{name: w.Name, dtype: mean.Dtype(), shape: mean.Shape(), steps: w.Steps}
	for prefix, raw := range map[string]*[]byte{meanPrefix: &p.mean, variancePrefix: &p.variance, sumPrefix: &p.sum} {
		if t := c.Weights[prefix+w.Name]; t != nil {
			if p.fits(t) != nil {
				return errors.New("has tensors that differ in dtype or shape")
			}
			*raw = t.Raw
			delete(c.Weights, prefix+w.Name)
		}
	}
	c.solver.params = append(c.solver.params, p)
	return nil
}
