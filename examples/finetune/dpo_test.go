package main

import (
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// dpo returns the loss for one pair. Each answer is its [1, S] tokens and targets.
func (m *model) dpo(chosen, rejected [2]*gorgonia.Node, positions *gorgonia.Node, adapters nn.Weights, beta float32) *gorgonia.Node {
	head := must(m.Weights.Node(positions.Graph(), m.head))
	logProb := func(answer [2]*gorgonia.Node, adapters nn.Weights) *gorgonia.Node {
		x := m.features(answer[0], positions, adapters)
		return must(gorgonia.Sum(must(nn.LinearLogProbs(x, head, answer[1]))))
	}
	gain := func(answer [2]*gorgonia.Node) *gorgonia.Node { // over the frozen model
		return must(gorgonia.Sub(logProb(answer, adapters), logProb(answer, nil)))
	}
	margin := must(gorgonia.Sub(gain(chosen), gain(rejected)))
	return must(gorgonia.Softplus(must(gorgonia.Mul(margin, gorgonia.NewConstant(-beta))))) // -log sigmoid(beta·margin)
}

func TestDPOPrefersTheChosenAnswer(t *testing.T) {
	m, g := load(tinyModels["llama"].write(t.TempDir())), gorgonia.NewGraph()
	adapters := m.newAdapters(rand.New(rand.NewPCG(1, 2)))
	chosen := example{[]int{1, 2, 3, 4}, []int{ignored, 3, 4, ignored}, 2}
	rejected := example{[]int{1, 2, 8, 9}, []int{ignored, 8, 9, ignored}, 2}
	nodes := func(name string, e example) [2]*gorgonia.Node {
		return [2]*gorgonia.Node{input(g, name+" tokens", e.tokens, 1, 4), input(g, name+" targets", e.targets, 1, 4)}
	}
	const beta = 0.1
	loss := m.dpo(nodes("chosen", chosen), nodes("rejected", rejected), input(g, "positions", []int{0, 1, 2, 3}, 4), adapters, beta)
	must(gorgonia.Grad(loss, adapters.Nodes(g)...))
	vm, solver := must(machine.New(g)), must(nn.NewAdamW(0.003))

	require.NoError(t, vm.RunAll())
	assert.InDelta(t, math.Ln2, loss.Value().Data(), 1e-5)
	for range 10 {
		require.NoError(t, solver.Step(gorgonia.NodesToValueGrads(adapters.Nodes(g))))
		require.NoError(t, vm.RunAll())
	}
	gain := func(e example) float64 {
		_, tuned := m.runner(adapters)(e)
		return float64(e.count) * (m.evaluate([]example{e}) - tuned)
	}
	margin := gain(chosen) - gain(rejected)
	assert.Greater(t, margin, 1.0)
	assert.InDelta(t, math.Log1p(math.Exp(-beta*margin)), loss.Value().Data(), 1e-5)
}

func TestTheManualShowsThisDPO(t *testing.T) {
	_, block, found := strings.Cut(string(must(os.ReadFile("../../docs/finetuning.md"))), "```go\n")
	require.True(t, found)
	block, _, _ = strings.Cut(block, "```")
	assert.Contains(t, string(must(os.ReadFile("dpo_test.go"))), block)
}
