//go:build !race

package rope_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
)

// The race detector makes sync.Pool forget, so this file is left out under it.
func TestRotatorDoesNotAllocate(t *testing.T) {
	for name, opt := range map[string]rope.Option{
		"plain":    rope.WithBase(10000),
		"partial":  rope.WithRotaryDim(16),
		"dynamic":  rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 8}),
		"longrope": rope.WithScaling(longRoPE(32, 8)),
	} {
		r := must(rope.NewRotator[float32](64, opt))
		for _, seq := range []int{1, 300} {
			x, positions := make([]float32, 4*seq*64), count(0, seq)
			call := func() {
				check(r.Forward(x, x, []int{4, seq, 64}, positions))
				check(r.Backward(x, x, []int{4, seq, 64}, positions))
			}
			assert.Zero(t, testing.AllocsPerRun(10, call), "%s, %d tokens", name, seq)
			moving := func() {
				positions[0] += 1000
				call()
			}
			for range 20 {
				moving()
			}
			assert.Zero(t, testing.AllocsPerRun(10, moving), "%s, %d moving tokens", name, seq)
		}
	}
}

func TestRotator16DoesNotAllocate(t *testing.T) {
	for _, format := range []rope.Format{rope.Float16, rope.BFloat16} {
		r, x, shape, positions := must(rope.NewRotator16[uint16](format, 64)), make([]uint16, 4*300*64), []int{4, 300, 64}, count(0, 300)
		assert.Zero(t, testing.AllocsPerRun(10, func() { check(r.Forward(x, x, shape, positions)) }))
	}
}

func TestApplyDoesNotAllocateOnMachine(t *testing.T) {
	g := gorgonia.NewGraph()
	x, cos, sin := input(g, "x", randomTensor(4, 300, 64)), input(g, "cos", randomTensor(300, 32)), input(g, "sin", randomTensor(300, 32))
	y := must(rope.ApplyTables(must(rope.Apply(x, count(0, 300))), cos, sin))
	must(gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{input(g, "dy", randomTensor(4, 300, 64))}, gorgonia.Nodes{x, cos, sin}))
	vm := must(machine.New(g))
	assert.Zero(t, testing.AllocsPerRun(10, func() { check(vm.RunAll()) }))
}
