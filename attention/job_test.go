package attention

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each part holds gradients of k and v, so more parts for a longer sequence
// would make memory grow faster than the sequence.
func TestBackwardPartsDoNotGrowWithTheSequence(t *testing.T) {
	for _, heads := range []int{1, 2} {
		parts := func(tokens int) int {
			l := &layer[float32]{layout: layout{batch: 1, tokens: tokens, heads: heads, keyHeads: 1, dim: 64}, band: band{causal: true}}
			j := job[float32]{pass: pass[float32]{layer: l, k: view[float32]{tokens: tokens}}}
			j.cutBackward()
			return j.parts
		}
		assert.Equal(t, 2*heads, parts(1024))
		assert.Equal(t, 2*heads, parts(8192))
	}
}
