package machine_test

import (
	"errors"
	"hash"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
)

// A cube is a user's op that keeps its operand. Its gradient is a second cube, which
// takes dy alone.
type cube struct {
	gorgonia.Iop
	x          *[]float64
	isGradient bool
	// into says what UsePreallocDo does, in a preallocatingCube.
	into func() error
	// plainGradient gives the gradient no UsePreallocDo.
	plainGradient bool
}

func (c cube) WriteHash(h hash.Hash) {
	if c.Iop.WriteHash(h); c.isGradient {
		h.Write([]byte{1})
	}
}

func (cube) DiffWRT(int) []bool { return []bool{true} }

func (c cube) op() gorgonia.Op {
	if c.into != nil && (!c.isGradient || !c.plainGradient) {
		return preallocatingCube{c}
	}
	return c
}

func (c cube) SymDiff(_ gorgonia.Nodes, _, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	c.isGradient = true
	dx, err := gorgonia.ApplyOp(c.op(), dy)
	return gorgonia.Nodes{dx}, err
}

func (c cube) Do(in ...gorgonia.Value) (gorgonia.Value, error) {
	return c.compute(tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(in[0].Shape()...)), in[0]), nil
}

func (c cube) compute(out, in gorgonia.Value) gorgonia.Value {
	y, values := out.Data().([]float64), in.Data().([]float64)
	if !c.isGradient {
		*c.x = values
	}
	for i, x := range *c.x {
		if c.isGradient {
			y[i] += 3 * x * x * values[i]
		} else {
			y[i] += x * x * x
		}
	}
	return out
}

type preallocatingCube struct{ cube }

func (c preallocatingCube) UsePreallocDo(out gorgonia.Value, in ...gorgonia.Value) (gorgonia.Value, error) {
	return c.compute(out, in[0]), c.into()
}

func TestAUsersOpMayKeepItsOperand(t *testing.T) {
	calls := 0
	for name, op := range map[string]cube{
		"only Do":                    {},
		"UsePreallocDo":              {into: func() error { calls++; return nil }},
		"UsePreallocDo only forward": {into: func() error { return nil }, plainGradient: true},
		"UsePreallocDo fails":        {into: func() error { return errors.New("not implemented") }},
	} {
		op.x = new([]float64)
		b := graphtest.New(tensor.Float64, 0)
		x := b.Normal(1, 100)
		y := must(gorgonia.ApplyOp(op.op(), must(gorgonia.Sin(x))))
		grad(t, must(gorgonia.Sum(must(gorgonia.Exp(y)))), x)
		require.NoError(t, run(t, b.Graph).RunAll())
		for i, dx := range graphtest.Grad(x) {
			sin, cos := math.Sincos(floats(x.Value())[i])
			require.InDelta(t, math.Exp(sin*sin*sin)*3*sin*sin*cos, dx, 1e-13, name)
		}
	}
	assert.Equal(t, 4, calls, "two runs, each with the op and its gradient")
}

func TestAResultOfTheWrongShapeIsAnError(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	short := userOp{do: func(gorgonia.Value) (gorgonia.Value, error) { return vector(1, 2), nil }}
	must(gorgonia.Exp(must(gorgonia.ApplyOpWithName(short, "culprit", b.Normal(1, 3)))))
	require.ErrorContains(t, newMachine(t, b.Graph).RunAll(), "node culprit: holds a value of shape [2]")
}
