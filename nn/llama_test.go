package nn_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/nn"
)

var recordLlama = flag.Bool("record", false, "write "+llamaLosses+" anew, with the Python that ROPE_PYTHON names")

// These settings are also in testdata/llama.py.
const (
	llamaLosses                                    = "testdata/llama_losses.json"
	llamaSteps, llamaBatch, llamaSeq               = 15, 3, 12
	llamaLayers, llamaHeads, llamaKeyHeads         = 2, 4, 2
	llamaWidth, llamaHidden, llamaVocab            = 32, 40, 29
	llamaRate, llamaDecay, llamaClip, llamaEpsilon = 0.01, 0.1, 3.5, 1e-5
)

// llamaStart returns the first weights, and the tokens and labels of all steps.
func llamaStart() (w nn.Weights, tokens, labels []int64) {
	random := rand.NewPCG(1, 2) // whose sequence is fixed, unlike that of a Rand's methods
	w = nn.Weights{}
	add := func(name string, center float32, shape ...int) {
		t := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
		for i := range t.Float32s() {
			t.Float32s()[i] = center + float32(int(random.Uint64()%1025)-512)/2048
		}
		w["model."+name+".weight"] = t
	}
	add("embed_tokens", 0, llamaVocab, llamaWidth)
	add("norm", 1, llamaWidth)
	for i := range llamaLayers {
		layer := fmt.Sprintf("layers.%d.", i)
		add(layer+"input_layernorm", 1, llamaWidth)
		add(layer+"self_attn.q_proj", 0, llamaWidth, llamaWidth)
		add(layer+"self_attn.k_proj", 0, llamaWidth/llamaHeads*llamaKeyHeads, llamaWidth)
		add(layer+"self_attn.v_proj", 0, llamaWidth/llamaHeads*llamaKeyHeads, llamaWidth)
		add(layer+"self_attn.o_proj", 0, llamaWidth, llamaWidth)
		add(layer+"post_attention_layernorm", 1, llamaWidth)
		add(layer+"mlp.gate_proj", 0, llamaHidden, llamaWidth)
		add(layer+"mlp.up_proj", 0, llamaHidden, llamaWidth)
		add(layer+"mlp.down_proj", 0, llamaWidth, llamaHidden)
	}

	for range llamaSteps * llamaBatch * llamaSeq {
		token := int64(random.Uint64() % llamaVocab)
		label := (token + 1) % llamaVocab
		if random.Uint64()%4 == 0 {
			label = -100
		}
		tokens, labels = append(tokens, token), append(labels, label)
	}
	return w, tokens, labels
}

// llamaLoss builds a Llama with grouped heads, whose embedding is its head too.
func llamaLoss(w nn.Weights, tokens, labels *gorgonia.Node) *gorgonia.Node {
	must := gorgonia.Must
	weight := func(name string) *gorgonia.Node { return must(w.Node(tokens.Graph(), "model."+name+".weight")) }
	linear := func(x *gorgonia.Node, name string) *gorgonia.Node { return must(nn.Linear(x, weight(name))) }
	positions := make([]int, llamaSeq)
	for i := range positions {
		positions[i] = i
	}

	x := must(nn.Embed(weight("embed_tokens"), tokens))
	for i := range llamaLayers {
		layer := fmt.Sprintf("layers.%d.", i)
		h := must(nn.RMSNorm(x, weight(layer+"input_layernorm"), llamaEpsilon))
		q, k, v := linear(h, layer+"self_attn.q_proj"), linear(h, layer+"self_attn.k_proj"), linear(h, layer+"self_attn.v_proj")
		h = must(attention.Causal(q, k, v, positions, llamaHeads, attention.WithRoPE(rope.WithPairing(rope.Halves))))
		x = must(gorgonia.Add(x, linear(h, layer+"self_attn.o_proj")))
		h = must(nn.RMSNorm(x, weight(layer+"post_attention_layernorm"), llamaEpsilon))
		h = must(nn.SwiGLU(linear(h, layer+"mlp.gate_proj"), linear(h, layer+"mlp.up_proj")))
		x = must(gorgonia.Add(x, linear(h, layer+"mlp.down_proj")))
	}
	return must(nn.LinearCrossEntropy(must(nn.RMSNorm(x, weight("norm"), llamaEpsilon)), weight("embed_tokens"), labels))
}

func TestLlamaFollowsTransformers(t *testing.T) {
	if *recordLlama {
		recordLlamaLosses(t)
	}
	recorded, err := os.ReadFile(llamaLosses)
	require.NoError(t, err)
	var want struct{ Losses, Norms []float64 }
	require.NoError(t, json.Unmarshal(recorded, &want))
	require.Len(t, want.Losses, llamaSteps)
	require.True(t, slices.Min(want.Norms) < llamaClip && slices.Max(want.Norms) > llamaClip, "some steps are clipped, and some are not")

	for name, prepare := range solverMachines {
		t.Run(name, func(t *testing.T) {
			const size = llamaBatch * llamaSeq
			w, allTokens, allLabels := llamaStart()
			g, tokens, labels := gorgonia.NewGraph(), make([]int64, size), make([]int64, size)
			input := func(name string, data []int64) *gorgonia.Node {
				return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(llamaBatch, llamaSeq), tensor.WithBacking(data)), gorgonia.WithName(name))
			}
			loss := llamaLoss(w, input("tokens", tokens), input("labels", labels))
			run := prepare(t, loss, w.Nodes(g))
			solver := newSolver(t, 0, nn.WithWeightDecay(llamaDecay), nn.WithClipNorm(llamaClip),
				nn.WithoutDecay(func(_ string, shape tensor.Shape) bool { return len(shape) == 1 }))

			for step := range llamaSteps {
				copy(tokens, allTokens[step*size:])
				copy(labels, allLabels[step*size:])
				require.NoError(t, run())
				assert.InDelta(t, want.Losses[step], loss.Value().Data(), 1e-4, "step %d", step)
				require.NoError(t, solver.SetRate(llamaRate*min(1, float64(step+1)/4)))
				require.NoError(t, solver.Step(gorgonia.NodesToValueGrads(w.Nodes(g))))
				assert.InEpsilon(t, want.Norms[step], solver.GradientNorm(), 1e-4, "step %d", step)
			}
		})
	}
}

func recordLlamaLosses(t *testing.T) {
	w, tokens, labels := llamaStart()
	for name, data := range map[string][]int64{"tokens": tokens, "labels": labels} {
		w[name] = tensor.New(tensor.WithShape(llamaSteps, llamaBatch, llamaSeq), tensor.WithBacking(data))
	}
	path := filepath.Join(t.TempDir(), "start.safetensors")
	require.NoError(t, nn.Save(path, w))
	output, err := exec.Command(os.Getenv("ROPE_PYTHON"), "testdata/llama.py", path, llamaLosses).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
