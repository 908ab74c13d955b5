package main

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/examples/train/internal/layers"
	"github.com/gorgonia-rope/rope/fastblas"
)

const testVocab = 96

func TestMain(m *testing.M) {
	gorgonia.Use(fastblas.Implementation{})
	os.Exit(m.Run())
}

// untrained returns a new model, and a random text of n tokens.
func untrained(n int) (*model, []token, *rand.Rand) {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]token, n)
	for i := range text {
		text[i] = token(random.IntN(testVocab))
	}
	return newModel(testVocab, true, random), text, random
}

// TestGradientOfEveryWeight compares the length of each gradient with the slope
// of the loss along it.
func TestGradientOfEveryWeight(t *testing.T) {
	const tokens, step = 8, 0.02
	m, text, _ := untrained(tokens + 1)
	n := newNetwork(1, tokens)
	targets := n.input("targets", tokens)
	cost := layers.CrossEntropy(m.logits(n, nil), targets)
	grads, err := gorgonia.Grad(cost, n.weights...)
	require.NoError(t, err)
	fill(targets, text[1:])
	loss := func() float64 {
		require.NoError(t, n.run(text[:tokens], 0))
		return float64(cost.Value().Data().(float32))
	}

	for i, node := range n.weights {
		loss()
		w, original, grad := values(node), slices.Clone(values(node)), slices.Clone(values(grads[i]))
		var length float64
		for _, g := range grad {
			length = math.Hypot(length, float64(g))
		}
		lossAt := func(distance float64) float64 {
			defer copy(w, original)
			for j, g := range grad {
				w[j] += g * float32(distance/length)
			}
			return loss()
		}
		assert.InEpsilon(t, (lossAt(step)-lossAt(-step))/(2*step), length, 0.01, node.Name())
	}
}

func TestCacheGivesTheLogitsOfRecomputing(t *testing.T) {
	const prompt = 5
	m, text, _ := untrained(seqLen)
	whole := newPredictor(m, seqLen, nil)
	require.NoError(t, whole.run(text, 0))
	want := values(whole.logits)

	caches, err := newCaches()
	require.NoError(t, err)
	p, decode := newPredictor(m, prompt, caches), newPredictor(m, 1, caches)
	for start, end := 0, prompt; end <= seqLen; p, start, end = decode, end, end+1 {
		got, err := p.predict(text[start:end], start)
		require.NoError(t, err)
		require.InDeltaSlice(t, want[(end-1)*testVocab:][:testVocab], got, 1e-5, "after %d tokens", end)
	}
}

// recompute is generate without a cache: each token costs a whole window.
func recompute(m *model, prompt []token, count int, random *rand.Rand) ([]token, error) {
	text, p := slices.Clone(prompt), newPredictor(m, seqLen, nil)
	for range count {
		logits, err := p.predict(text, 0)
		if err != nil {
			return nil, err
		}
		text = append(text, draw(logits, random))
	}
	return text, nil
}

func TestCacheGivesTheSampleOfRecomputing(t *testing.T) {
	m, prompt, _ := untrained(promptLen)
	want, err := recompute(m, prompt, 4, rand.New(rand.NewPCG(3, 4)))
	require.NoError(t, err)
	got, err := generate(m, prompt, 4, rand.New(rand.NewPCG(3, 4)))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestDrawFollowsTheSoftmax(t *testing.T) {
	const draws = 10000
	random, counts := rand.New(rand.NewPCG(1, 2)), make([]float64, 3)
	logits := []float32{0, temperature * math.Ln2, temperature * math.Ln2}
	for range draws {
		counts[draw(logits, random)] += 1.0 / draws
	}
	assert.InDeltaSlice(t, []float64{0.2, 0.4, 0.4}, counts, 0.02)
}

func BenchmarkStep(b *testing.B) {
	const batch = 16
	m, text, random := untrained(1 << 16)
	t, err := newTrainer(m, batch)
	require.NoError(b, err)
	b.ReportAllocs()
	for b.Loop() {
		_, err := t.step(text, random)
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.N*batch*seqLen)/b.Elapsed().Seconds(), "tokens/s")
}

// BenchmarkGenerate fills a window from one token. It includes building graphs.
func BenchmarkGenerate(b *testing.B) {
	for _, way := range []struct {
		name     string
		generate func(*model, []token, int, *rand.Rand) ([]token, error)
	}{{"cached", generate}, {"recomputed", recompute}} {
		b.Run(way.name, func(b *testing.B) {
			m, prompt, random := untrained(1)
			for b.Loop() {
				_, err := way.generate(m, prompt, seqLen, random)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.N*seqLen)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}
