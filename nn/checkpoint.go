package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/option"
	"github.com/gorgonia-rope/rope/internal/tensorfile"
)

// A Checkpoint is what [Load] read.
type Checkpoint struct {
	Weights  Weights
	Metadata map[string]string
	// Formats has the format of each weight that the file stores in 16 bits, whether
	// or not Load widened it. Pass it to [Weights.Narrow] to save the weight likewise.
	Formats map[string]rope.Format

	solver *solverState
}

// A SaveOption is a setting of [Save].
type SaveOption func(*saveSettings) error

type saveSettings struct {
	metadata map[string]string
	solver   *solverState
	narrowTo tensor.Dtype
}

// WithMetadata saves text beside the weights, such as the number of the step.
func WithMetadata(metadata map[string]string) SaveOption {
	return func(s *saveSettings) error {
		maps.Copy(s.metadata, metadata)
		return nil
	}
}

// WithSolver saves a solver's state for [AdamW.Restore], including the gradients
// that it has accumulated. The rate and the options are not saved.
//
// The nodes that the solver trained must have names, and their tensors must be
// among the saved weights. To save a solver alone, pass nil for the weights. A file
// holds only one solver.
func WithSolver(a *AdamW) SaveOption {
	return func(s *saveSettings) error {
		if a == nil {
			return errors.New("the solver is nil")
		} else if s.solver != nil && s.solver != &a.state {
			return errors.New("there are two solvers, and a file holds one: save the other to its own file, or use one with WithRateFactor")
		}
		s.solver = &a.state
		return nil
	}
}

// WithFormat stores float32 weights as [rope.BFloat16] or [rope.Float16], rounded
// to nearest with ties to even. It is an error if a finite value would become an
// infinity. The tensors in memory do not change. Weights of any other dtype, 16-bit
// ones included, and the solver's state are stored as they are.
func WithFormat(format rope.Format) SaveOption {
	return func(s *saveSettings) (err error) {
		s.narrowTo, err = dtypeOfFormat(format)
		return err
	}
}

// Save writes weights to one safetensors file, and makes its folder if necessary.
// If path is a folder, the file is its model.safetensors. Names that share a tensor
// share one again after [Load].
//
// The file is replaced in one step, so a save that fails or is interrupted leaves
// the earlier file whole. When Save returns, the new file is on the disk, with the
// earlier one's permissions. If path is a symbolic link, the link is replaced and
// its target is left alone, since a cache of downloads may share the target.
func Save(path string, w Weights, opts ...SaveOption) error {
	if err := saveCheckpoint(path, w, opts); err != nil {
		return fmt.Errorf("nn: saving %s: %w", path, err)
	}
	return nil
}

func saveCheckpoint(path string, w Weights, opts []SaveOption) error {
	// Some releases of transformers refuse a file without this entry.
	s := saveSettings{metadata: map[string]string{"format": "pt"}}
	if err := option.ApplyChecked(&s, opts); err != nil {
		return err
	}
	if len(w) == 0 && s.solver == nil {
		return errors.New("there are no weights")
	}
	for _, name := range slices.AppendSeq(w.names(), maps.Keys(s.metadata)) {
		if strings.HasPrefix(name, solverKey) {
			return fmt.Errorf("the name %q is reserved, must not start with %s", name, solverKey)
		}
	}

	tensors, narrowTo := Weights{}, map[string]tensor.Dtype{}
	for name, t := range w {
		tensors[name], narrowTo[name] = t, s.narrowTo
	}
	if s.solver != nil {
		if err := s.solver.checkTrained(w); err != nil {
			return err
		}
		if err := s.solver.encode(tensors, s.metadata); err != nil {
			return err
		}
	}
	return tensorfile.Write(path, tensors, narrowTo, s.metadata)
}

// A LoadOption is a setting of [Load].
type LoadOption func(*loadSettings)

type loadSettings struct{ keepMatrices bool }

// WithoutWidening keeps float16 and bfloat16 tensors of two or more axes as they
// are stored, in half the memory. Vectors and scalars still become float32.
//
// A 16-bit matrix is frozen. It can be the weight of [Linear], [Embed],
// [LinearCrossEntropy] and [LinearLogProbs], and gradients flow through those ops to
// their other inputs. To train it or to give it to another op, call [Weights.Widen].
func WithoutWidening() LoadOption { return func(s *loadSettings) { s.keepMatrices = true } }

// Load reads a safetensors file, or the model.safetensors.index.json of a sharded
// checkpoint. Given a folder, it reads the first that exists of model.safetensors,
// that index, and adapter_model.safetensors. By default float16 and bfloat16 become
// float32, which is exact. Other tensors keep their type.
//
// Every header is checked against the size of its file before any tensor is
// allocated, and each tensor is read straight into its own storage.
func Load(path string, opts ...LoadOption) (*Checkpoint, error) {
	var s loadSettings
	if err := option.Apply(&s, opts); err != nil {
		return nil, fmt.Errorf("nn: Load: %w", err)
	}
	content, err := tensorfile.Read(path, s.keepMatrices)
	if err != nil {
		return nil, fmt.Errorf("nn: %w", err)
	}
	c := &Checkpoint{Weights: content.Tensors, Metadata: content.Metadata, Formats: map[string]rope.Format{}}
	if err := c.decodeSolver(); err != nil {
		return nil, fmt.Errorf("nn: %s: the solver's state %w", path, err)
	}
	if c.solver != nil && c.solver.accumulated > 0 {
		watchCopies(c.Weights)
	}
	for name := range c.Weights {
		if dtype := content.Stored[name]; dense.IsHalf(dtype) {
			c.Formats[name] = dense.FormatOf(dtype)
		}
	}
	return c, nil
}
