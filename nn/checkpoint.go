package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/tensorfile"
)

// The stored form of a solver. These names, and what they mean in version 1,
// never change: docs/training.md describes them, and testdata pins them.
const (
	solverKey      = "__adamw__" // in the metadata, and the start of its tensors' names
	meanPrefix     = solverKey + ".mean."
	variancePrefix = solverKey + ".variance."
	sumPrefix      = solverKey + ".sum."
	solverVersion  = 1
)

// storedSolver is the JSON under solverKey.
type storedSolver struct {
	Version int            `json:"version"`
	Runs    int            `json:"runs"`
	Weights []storedWeight `json:"weights"` // in the order in which their sums enter the norm
}

type storedWeight struct {
	Name  string `json:"name"`
	Steps int    `json:"steps"`
}

// A Checkpoint is the content of a safetensors file.
type Checkpoint struct {
	Weights  Weights
	Metadata map[string]string
	solver   *solverState
}

// A SaveOption adds something to the file that [Save] writes.
type SaveOption func(*Checkpoint) error

// WithMetadata saves text beside the weights, such as the number of the step.
func WithMetadata(metadata map[string]string) SaveOption {
	return func(c *Checkpoint) error {
		maps.Copy(c.Metadata, metadata)
		return nil
	}
}

// WithSolver saves what a solver has learned, for [AdamW.Restore]. Its weights'
// nodes must have names. The rate and the options are not saved.
func WithSolver(a *AdamW) SaveOption {
	return func(c *Checkpoint) error {
		if a == nil {
			return errors.New("the solver is nil")
		}
		c.solver = &a.state
		return nil
	}
}

// Save writes weights to one safetensors file, and makes its folder if need be.
// If path is a folder, the file is its model.safetensors. The file is replaced
// in one step, so a save that fails or is interrupted leaves the earlier one
// whole. It keeps its permissions. A symbolic link is replaced, and not its target,
// which a cache of downloads may share.
func Save(path string, w Weights, opts ...SaveOption) error {
	if err := saveCheckpoint(path, w, opts); err != nil {
		return fmt.Errorf("nn: saving %s: %w", path, err)
	}
	return nil
}

func saveCheckpoint(path string, w Weights, opts []SaveOption) error {
	// Some releases of transformers refuse a file without this entry.
	c := Checkpoint{Weights: Weights{}, Metadata: map[string]string{"format": "pt"}}
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf("option %d is nil", i)
		} else if err := opt(&c); err != nil {
			return err
		}
	}
	if len(w) == 0 && c.solver == nil {
		return errors.New("there are no weights")
	}
	for _, name := range slices.AppendSeq(w.names(), maps.Keys(c.Metadata)) {
		if strings.HasPrefix(name, solverKey) {
			return fmt.Errorf("the name %q is reserved, must not start with %s", name, solverKey)
		}
	}
	maps.Copy(c.Weights, w)
	if c.solver != nil {
		if err := c.encodeSolver(); err != nil {
			return err
		}
	}
	return tensorfile.Write(path, c.Weights, c.Metadata)
}

// encodeSolver adds the solver to the weights and the metadata.
func (c *Checkpoint) encodeSolver() error {
	stored := storedSolver{Version: solverVersion, Runs: c.solver.runs}
	for _, s := range c.solver.slots {
		if s.steps == 0 && len(s.sum) == 0 {
			continue
		}
		if s.name == "" {
			return fmt.Errorf("the solver has a weight of shape %v without a name: give its node gorgonia.WithName", s.shape)
		}
		stored.Weights = append(stored.Weights, storedWeight{s.name, s.steps})
		for prefix, raw := range map[string][]byte{meanPrefix: s.mean, variancePrefix: s.variance, sumPrefix: s.sum} {
			if len(raw) > 0 {
				c.Weights[prefix+s.name] = dense.Over(s.dtype, s.shape, raw)
			}
		}
	}
	text, err := json.Marshal(stored)
	c.Metadata[solverKey] = string(text)
	return err
}

// Load reads a safetensors file, the model.safetensors.index.json of a sharded
// checkpoint, or a folder that has either as transformers saves it. float16 and
// bfloat16 become float32, exactly, and other tensors keep their type.
//
// A file's header is checked against its size before any tensor is allocated.
func Load(path string) (*Checkpoint, error) {
	tensors, metadata, err := tensorfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("nn: %w", err)
	}
	c := &Checkpoint{Weights: tensors, Metadata: metadata}
	if err := c.decodeSolver(); err != nil {
		return nil, fmt.Errorf("nn: %s: the solver's state %w", path, err)
	}
	return c, nil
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
		case stored.Version < 1 || stored.Runs < 0 || stored.Runs > maxStoredCount:
			return fmt.Errorf("is damaged: it has version %d and %d runs", stored.Version, stored.Runs)
		}
		c.solver = &solverState{runs: stored.Runs}
		for _, w := range stored.Weights {
			if err := c.decodeSlot(w); err != nil {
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

// maxStoredCount leaves a counter room to go on.
const maxStoredCount = int(^uint(0) >> 2)

func (c *Checkpoint) decodeSlot(w storedWeight) error {
	mean := c.Weights[meanPrefix+w.Name]
	switch {
	case w.Steps < 0 || w.Steps > maxStoredCount:
		return fmt.Errorf("has had %d steps", w.Steps)
	case mean == nil || c.Weights[variancePrefix+w.Name] == nil:
		return errors.New("lacks its mean or its variance")
	case mean.Dtype() != tensor.Float32 && mean.Dtype() != tensor.Float64:
		return fmt.Errorf("has a mean of dtype %v", mean.Dtype())
	case c.Weights[sumPrefix+w.Name] != nil && c.solver.runs == 0:
		return errors.New("has a sum of no runs")
	}
	s := &solverSlot{name: w.Name, dtype: mean.Dtype(), shape: mean.Shape(), steps: w.Steps}
	for prefix, raw := range map[string]*[]byte{meanPrefix: &s.mean, variancePrefix: &s.variance, sumPrefix: &s.sum} {
		if t := c.Weights[prefix+w.Name]; t != nil {
			if s.fits(t) != nil {
				return errors.New("has tensors that differ in dtype or shape")
			}
			*raw = t.Raw
			delete(c.Weights, prefix+w.Name)
		}
	}
	c.solver.slots = append(c.solver.slots, s)
	return nil
}

// Restore replaces what the solver has learned with the state that [WithSolver]
// saved. Each weight finds its part by the name of its node. One that has none
// starts afresh, but if none has any, [AdamW.Step] fails. With the same rate,
// options and gradients, training then goes on bit for bit.
func (a *AdamW) Restore(c *Checkpoint) error {
	if c == nil || c.solver == nil {
		return errors.New("nn: the checkpoint has no solver's state, must be saved with WithSolver")
	}
	a.state = c.solver.clone()
	return nil
}
