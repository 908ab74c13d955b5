package attention

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTokensRarelyMove(t *testing.T) {
	const tokens = 10_000
	for window, mostSlots := range map[int]int{0: tokens, 1: 1, 2: 4, 100: 200, math.MaxInt: tokens} {
		l := &layer[float32]{layout: layout{batch: 1, keyHeads: 1, dim: 2}, band: band{causal: true, window: window}}
		s, moved := newStore(l, tokens), 0
		for range tokens {
			end, slots := s.held.to, s.slots
			if s.reserve(1); s.held.to != end || s.slots != slots {
				moved += s.held.len()
			}
			s.held.to++
		}
		assert.LessOrEqual(t, moved, 2*tokens, "window %d", window)
		assert.LessOrEqual(t, s.slots, mostSlots, "window %d", window)
	}
}
