// Package program compiles the nodes of a Gorgonia graph into steps on planned
// buffers, and runs them. Packages machine and gradcheck are built on it.
package program

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/graph"
	"github.com/gorgonia-rope/rope/internal/introspect"
)

// A Program runs on one goroutine at a time.
type Program struct {
	// Frame holds the modes in which the module's ops run.
	Frame graph.Frame

	slots     []*slot
	inputs    []*slot // and constants
	steps     []*step
	reads     []read
	gradients []*gradient

	// Values that outlast a run lie in own, and the others in scratch.
	own, scratch         []byte
	ownSize, scratchSize int
	arena                *arena // the scratch that this program last allocated
}

// A slot holds the value of one node during a run.
type slot struct {
	node  *gorgonia.Node
	dtype tensor.Dtype
	shape []int

	data dense.Numbers // row-major
	// value is nil if data has the node's dtype and shape. Otherwise it is what a
	// stock op or the user gave, and misfit says if it is too unlike the node for
	// data to be used.
	value  gorgonia.Value
	misfit error

	kept    bool
	lastUse int            // the last step that needs it, or a view of it
	buffer  *buffer        // nil unless its storage is planned
	header  gorgonia.Value // what was last bound to the node
}

func (s *slot) size() int { return max(1, tensor.Shape(s.shape).TotalSize()) * int(s.dtype.Size()) }

// A step computes one node, or the parts of one.
type step struct {
	node    *gorgonia.Node
	in, out []*slot // out is nil where a result has no node
	run     func(*Program, *step) error
	done    []*slot // no longer needed after it

	// How its results are stored: in planned buffers, of which the first may be
	// that of certain operands; as a view of the first operand; or by the op.
	planned    bool
	overwrites []int
	view       bool

	isSum bool // of two operands of one size

	// For the module's ops.
	native   *graph.Step
	saved    *buffer
	result   *slot
	gradient *step // whose results it starts on
	adds     bool  // its first result to its last operand
}

// A read is a gorgonia.Read.
type read struct {
	from *slot
	into *gorgonia.Value
}

// New compiles the nodes, which must be as introspect.Sorted returns them. After a
// run the nodes in keep have values, as do those that package machine promises.
func New(nodes, keep gorgonia.Nodes) (*Program, error) {
	c := compiler{Program: new(Program), slotOf: map[*gorgonia.Node]*slot{}, stepOf: map[*graph.Step]*step{}}
	isRead := map[*gorgonia.Node]bool{}
	for _, n := range nodes {
		if err := c.add(n); err != nil {
			return nil, blame(n, err)
		}
		for _, operand := range introspect.Operands(n) {
			isRead[operand] = true
		}
	}
	for i, n := range keep {
		if c.slotOf[n] == nil {
			return nil, fmt.Errorf("kept node %d is nil, a statement or outside the graph, must have a value in it", i)
		}
		c.slotOf[n].kept = true
	}
	for _, s := range c.slots {
		s.kept = s.kept || len(s.shape) == 0 || !isRead[s.node]
	}
	c.findGradients()
	c.foldSums()
	c.repeatCheapSteps()
	c.plan()
	return c.Program, nil
}

type compiler struct {
	*Program
	slotOf map[*gorgonia.Node]*slot
	stepOf map[*graph.Step]*step
}

func (c *compiler) add(n *gorgonia.Node) error {
	st := &step{node: n}
	for _, operand := range introspect.Operands(n) {
		if c.slotOf[operand] == nil {
			return errors.New("it reads a statement, which has no value")
		}
		st.in = append(st.in, c.slotOf[operand])
	}
	kind, fields := graph.Stock(n)
	switch kind {
	case "readOp":
		into := (*gorgonia.Value)(fields.Field(0).UnsafePointer())
		if into == nil {
			return errors.New("it reads into nil, must have a variable")
		}
		st.in[0].kept = true
		c.reads = append(c.reads, read{st.in[0], into})
		return nil
	case "letOp":
		return errors.New("gorgonia.Set cannot be run: call gorgonia.Let between runs")
	}

	dtype, shape, err := introspect.Inspect(n)
	if err != nil {
		return err
	}
	s := &slot{node: n, dtype: dtype, shape: shape}
	c.slots, c.slotOf[n], st.out = append(c.slots, s), s, []*slot{s}
	if _, constant := n.Op().(gorgonia.Valuer); n.Op() == nil || constant && kind != "" {
		c.inputs = append(c.inputs, s)
		return nil
	}
	if st.native, err = graph.StepOf(n); err != nil {
		return err
	}
	if st.native == nil {
		st.compileStock()
	} else if !c.compileNative(st) {
		return nil
	}
	c.steps = append(c.steps, st)
	return nil
}

// compileNative reports false if the node is a part of another step's results.
func (c *compiler) compileNative(st *step) bool {
	native := st.native
	if native.Part >= 0 {
		whole, _ := graph.StepOf(st.in[0].node) // it has been compiled
		c.stepOf[whole].out[native.Part] = st.out[0]
		return false
	}
	c.stepOf[native], st.run, st.planned = st, runNative, true
	switch {
	case native.Literal != nil:
		st.in, st.run, st.planned = nil, runLiteral, false
	case len(native.Results) > 1:
		st.out = make([]*slot, len(native.Results))
	}
	if native.Overwrites >= 0 {
		st.overwrites = []int{native.Overwrites}
	}
	if forward := c.stepOf[native.GradientOf]; forward != nil && slices.Equal(forward.in, st.in[:len(forward.in)]) {
		st.follow(forward)
	}
	return true
}

// follow gives a gradient's step what the forward step can leave for it.
func (st *step) follow(forward *step) {
	if forward.native.ReadsResult {
		st.result = forward.out[0]
	}
	if forward.gradient != nil { // another has taken it
		return
	}
	if forward.saved == nil && forward.native.Saved > 0 {
		forward.saved = &buffer{size: forward.native.Saved}
	}
	if st.saved = forward.saved; forward.native.GradsEarly {
		forward.gradient = st
	}
}

func blame(n *gorgonia.Node, err error) error { return fmt.Errorf("node %s: %w", n.Name(), err) }
