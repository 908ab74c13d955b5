package pool

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
)

func TestLoansAreAlignedAndSeparate(t *testing.T) {
	for _, n := range []int{1, 7, 1000, 1 << 17, 1<<17 + 1, 1 << 20, 3} {
		a, first := Borrow[float64](n)
		b, second := Borrow[float64](n)
		require.Len(t, a, n)
		require.Zero(t, (elem.Address(a)|elem.Address(b))%CacheLine)
		require.False(t, elem.Overlap(a, b))
		first.Release()
		second.Release()
	}
}

func TestSmallLoansLeaveLargeBuffersAlone(t *testing.T) {
	large, loan := Borrow[byte](4 << 20)
	loan.Release()
	small, loan := Borrow[byte](100)
	defer loan.Release()
	require.False(t, elem.Overlap(large, small))
}
