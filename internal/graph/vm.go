package graph

import (
	"fmt"
	"slices"
	"sync/atomic"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/elem"
	"github.com/gorgonia-rope/rope/internal/pool"
)

// This file runs an op on Gorgonia's TapeMachine and LispMachine.

// vmState is the state that an op needs only on those machines.
type vmState struct {
	reuse      bool
	kept       []byte // the last result, if it is reused
	offset     int    // in bytes, of a Part in its operand
	evaluating atomic.Bool
}

var frames pool.Of[Frame]

// SetTraining implements gorgonia.TrainModeOp.
func (o *op) SetTraining(training bool) error {
	o.evaluating.Store(!training)
	return nil
}

// TakesModeFromRun implements introspect.ModelessOp.
func (*op) TakesModeFromRun() {}

// Do implements gorgonia.Op. If there are several results, they lie end to end in
// one vector. The value always has a new tensor header, because Gorgonia's machines
// change headers and recycle them.
func (o *op) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	f, err := o.load(values)
	if err != nil {
		return nil, err
	}
	defer f.release()
	var result []byte
	switch {
	case o.Literal != nil:
		result = o.Literal
	case o.Part >= 0:
		result = slices.Clip(f.In[0].Bytes()[o.offset:][:o.Results[0]])
	case o.Undo != nil && !o.inOwnGraph(f.In):
		return nil, o.errCloned()
	default:
		result = o.storage(f.In)
		if err := o.runInto(result, f); err != nil {
			return nil, err
		}
	}
	return Over(o.dtype, o.shape, result), nil
}

func (o *op) errCloned() error {
	return fmt.Errorf("%s: %s is in a clone of its graph, which would share its state: build the graph again instead", o.pkg, o.name)
}

// load returns a frame with the elements of the values.
func (o *op) load(values []gorgonia.Value) (*Frame, error) {
	if len(values) != len(o.inputs) {
		return nil, fmt.Errorf("%s: %s has %d inputs, must have %d", o.pkg, o.name, len(values), len(o.inputs))
	}
	f := frames.Get()
	f.Evaluating = o.evaluating.Load()
	for i, in := range o.inputs {
		shape := in.Shape
		if in.role == seed {
			shape = drawShape
		}
		elements, err := Elements(values[i], shape)
		if err == nil {
			err = dense.CheckNumeric(values[i].Dtype())
		}
		if err != nil {
			f.release()
			return nil, fmt.Errorf("%s: %s %w", o.pkg, in.Name, err)
		}
		f.In = append(f.In, elements)
	}
	return f, nil
}

func (f *Frame) release() {
	clear(f.In)
	clear(f.Out)
	f.In, f.Out = f.In[:0], f.Out[:0]
	frames.Put(f)
}

// storage returns memory for the results that does not overlap the inputs. Its
// contents are undefined.
func (o *op) storage(inputs []dense.Numbers) []byte {
	// The last result may have been fed back as an input.
	if o.kept != nil && !slices.ContainsFunc(inputs, func(in dense.Numbers) bool { return elem.Overlap(in.Bytes(), o.kept) }) {
		return o.kept
	}
	result := make([]byte, bytesIn(o.dtype, o.shape))
	if o.reuse {
		o.kept = result
	}
	return result
}

// runInto computes the results, and stores them end to end in packed.
func (o *op) runInto(packed []byte, f *Frame) error {
	for _, size := range o.Results {
		f.Out, packed = append(f.Out, packed[:size:size]), packed[size:]
	}
	return o.Run(f)
}

// DoDiff implements gorgonia.ADOp, for the LispMachine. It adds to the operands'
// gradients, since other nodes may read the same operands.
func (o *op) DoDiff(_ gorgonia.ExecutionContext, operands gorgonia.Nodes, result *gorgonia.Node) error {
	if !slices.ContainsFunc(o.inputs, Input.hasGradient) && o.Undo == nil {
		return nil
	}
	steps, err := o.gradientSteps()
	if err != nil {
		// The forward pass could not know that this failing backward pass would follow,
		// so undo what it did to caches.
		for _, n := range slices.Backward(result.Graph().AllNodes()) {
			if other, ok := n.Op().(*op); ok && other.Undo != nil {
				other.Undo()
			}
		}
		return err
	}
	_, dy, err := gradientOf(result)
	if err != nil {
		return fmt.Errorf("%s: the result of %s %w", o.pkg, o.name, err)
	}
	values := make([]gorgonia.Value, len(operands))
	for i, n := range operands {
		values[i] = n.Value()
	}
	for _, s := range steps {
		if err := s.addGradients(operands, operandsOf(s, values, Over(o.dtype, o.shape, dy.Bytes()))); err != nil {
			return err
		}
	}
	return nil
}

func (o *op) addGradients(to gorgonia.Nodes, values []gorgonia.Value) error {
	f, err := o.load(values)
	if err != nil {
		return err
	}
	defer f.release()
	packed, loan := pool.Borrow[byte](bytesIn(o.dtype, o.shape))
	defer loan.Release()
	if err := o.runInto(packed, f); err != nil {
		return err
	}
	for result, i := range o.Of {
		if err := addGradient(to[i], f.Out[result]); err != nil {
			return fmt.Errorf("%s: %s %w", o.pkg, o.inputs[i].Name, err)
		}
	}
	return nil
}
