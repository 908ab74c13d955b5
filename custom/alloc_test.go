//go:build !race

package custom_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
)

func TestAWarmRunAllocatesNothing(t *testing.T) {
	b := graphtest.New(tensor.Float64, 0)
	x := b.Normal(1, 100)
	m := newMachine(t, must(dot(x, b.Normal(1, 100))), x)
	require.NoError(t, m.RunAll())
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = m.RunAll() }))
}
