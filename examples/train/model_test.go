package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/gradcheck"
)

var small = architecture{layers: 2, heads: 4, keyHeads: 2, headDim: 4, hidden: 24, seqLen: 8, rope: true}

// untrained returns a new model, and a random text of n tokens.
func untrained(n int) (*model, []token) {
	const vocab = 20
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]token, n)
	for i := range text {
		text[i] = token(random.IntN(vocab))
	}
	return newModel(small, vocabulary(distinct(vocab)), random), text
}

func TestGradientOfEveryWeight(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the model thousands of times")
	}
	m, text := untrained(small.seqLen + 1)
	s := newLossGraph(m, 1)
	for i := range s.tokens {
		s.tokens[i], s.labels[i] = int(text[i]), int(text[i+1])
	}
	weights := m.weights.Nodes(s.graph)
	assert.Len(t, weights, len(m.weights))
	assert.NoError(t, gradcheck.Check(s.loss, weights))
}

// recompute returns the logits after text without a cache.
func recompute(t *testing.T, m *model, text []token) []float32 {
	t.Helper()
	p, err := newPredictor(m, len(text), nil)
	require.NoError(t, err)
	logits, err := p.predict(text, 0)
	require.NoError(t, err)
	return logits
}

func TestCacheGivesTheLogitsOfRecomputing(t *testing.T) {
	m, text := untrained(3 * small.seqLen)
	caches, err := newCaches(m)
	require.NoError(t, err)
	decode, err := newPredictor(m, 1, caches)
	require.NoError(t, err)
	for i := range text {
		got, err := decode.predict(text, i)
		require.NoError(t, err)
		require.InDeltaSlice(t, recompute(t, m, text[:i+1]), got, 1e-5, "at token %d", i)
	}
}

func TestCacheGivesTheSampleOfRecomputing(t *testing.T) {
	const count = 6
	for _, length := range []int{1, 5, small.seqLen + 3} {
		m, prompt := untrained(length)
		want, random := slices.Clone(prompt), rand.New(rand.NewPCG(3, 4))
		for range count {
			want = append(want, sampleToken(recompute(t, m, want), random))
		}
		got, err := generate(m, prompt, count, rand.New(rand.NewPCG(3, 4)))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestValidationIsTheSameForAnyBatch(t *testing.T) {
	m, text := untrained(7*small.seqLen + 3)
	want, err := validate(m, text, 1)
	require.NoError(t, err)
	for _, batch := range []int{3, 16} {
		got, err := validate(m, text, batch)
		require.NoError(t, err)
		assert.InDelta(t, want, got, 1e-6)
	}
}

func TestSamplingFollowsTheSoftmax(t *testing.T) {
	const draws = 10000
	random, counts := rand.New(rand.NewPCG(1, 2)), make([]float64, 3)
	logits := []float32{0, temperature * math.Ln2, temperature * math.Ln2}
	for range draws {
		counts[sampleToken(logits, random)] += 1.0 / draws
	}
	assert.InDeltaSlice(t, []float64{0.2, 0.4, 0.4}, counts, 0.02)
}
