//go:build !race

package rope_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorgonia-rope/rope"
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
