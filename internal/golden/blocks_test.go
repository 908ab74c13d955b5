package golden

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/hfconfig"
	"github.com/gorgonia-rope/rope/internal/approx"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// TestAttentionBlocks ports the attention block of seven model families, as a user would. Only the
// projections are written for each family. Everything else comes from hfconfig.Layers.
func TestAttentionBlocks(t *testing.T) {
	dir := folder(t, "ROPE_BLOCKS_DIR")
	for _, family := range []string{"deepseek_v3", "gemma2", "gpt_oss", "llama", "modernbert", "qwen3", "qwen3_vl"} {
		config := readFile(t, dir, family, "config.json")
		layers, err := hfconfig.Layers(config)
		require.NoError(t, err)
		require.Len(t, layers, 2)
		var norm struct {
			Epsilon float64 `json:"rms_norm_eps"`
		}
		require.NoError(t, json.Unmarshal(config, &norm))

		for i, layer := range layers {
			paths, err := filepath.Glob(filepath.Join(dir, family, fmt.Sprintf("*.layer%d.safetensors", i)))
			require.NoError(t, err)
			require.NotEmpty(t, paths)
			for _, path := range paths {
				for _, vm := range []string{"machine", "tape"} {
					t.Run(fmt.Sprint(family, "/", filepath.Base(path), "/", vm), func(t *testing.T) {
						recorded, err := nn.Load(path)
						require.NoError(t, err)
						block{t, gorgonia.NewGraph(), recorded.Weights, layer, norm.Epsilon}.check(vm)
					})
				}
			}
		}
	}
}

// A block builds one recorded attention block.
type block struct {
	t        *testing.T
	g        *gorgonia.ExprGraph
	recorded nn.Weights
	hfconfig.Layer
	epsilon float64
}

func (b block) must(n *gorgonia.Node, err error) *gorgonia.Node {
	b.t.Helper()
	require.NoError(b.t, err)
	return n
}

func (b block) input(name string) *gorgonia.Node { return b.must(b.recorded.Node(b.g, name)) }
func (b block) has(weight string) bool           { return b.recorded["w."+weight] != nil }

func (b block) linear(x *gorgonia.Node, name string) *gorgonia.Node {
	var opts []nn.LinearOption
	if b.has(name + ".bias") {
		opts = append(opts, nn.WithBias(b.input("w."+name+".bias")))
	}
	return b.must(nn.Linear(x, b.input("w."+name+".weight"), opts...))
}

// norm applies the named norm, if the block has it.
func (b block) norm(x *gorgonia.Node, name string) *gorgonia.Node {
	if !b.has(name + ".weight") {
		return x
	}
	return b.must(nn.RMSNorm(x, b.input("w."+name+".weight"), b.epsilon))
}

func (b block) split(x *gorgonia.Node, widths ...int) gorgonia.Nodes {
	parts, err := nn.Split(x, widths...)
	require.NoError(b.t, err)
	return parts
}

func (b block) project(x *gorgonia.Node) (q, k, v *gorgonia.Node) {
	switch {
	case b.has("Wqkv.weight"):
		parts := b.split(b.linear(x, "Wqkv"), b.Heads*b.HeadDim, b.KeyHeads*b.HeadDim, b.KeyHeads*b.ValueDim)
		return parts[0], parts[1], parts[2]
	case b.has("kv_b_proj.weight"):
		return b.projectLatent(x)
	}
	return b.norm(b.linear(x, "q_proj"), "q_norm"), b.norm(b.linear(x, "k_proj"), "k_norm"), b.linear(x, "v_proj")
}

// projectLatent computes q, k and v as DeepSeek does. Each key head has its own unrotated part,
// followed by a rotated part that all heads share.
func (b block) projectLatent(x *gorgonia.Node) (q, k, v *gorgonia.Node) {
	q = b.linear(b.norm(b.linear(x, "q_a_proj"), "q_a_layernorm"), "q_b_proj")

	rank := b.recorded["w.kv_a_layernorm.weight"].Size()
	rotated := b.recorded["w.kv_a_proj_with_mqa.weight"].Shape()[0] - rank
	compressed := b.split(b.linear(x, "kv_a_proj_with_mqa"), rank, rotated)
	expanded := b.linear(b.norm(compressed[0], "kv_a_layernorm"), "kv_b_proj")
	var keys, values gorgonia.Nodes
	for pair := range slices.Chunk(b.split(expanded, slices.Repeat([]int{b.HeadDim - rotated, b.ValueDim}, b.Heads)...), 2) {
		keys, values = append(keys, pair[0], compressed[1]), append(values, pair[1])
	}
	return q, b.must(gorgonia.Concat(2, keys...)), b.must(gorgonia.Concat(2, values...))
}

func (b block) forward(x *gorgonia.Node) *gorgonia.Node {
	var segments []int // 0 for a token, and -1 for padding
	for _, m := range b.recorded["mask"].Int64s() {
		segments = append(segments, int(m)-1)
	}
	opts := append([]attention.Option{attention.WithSegments(segments)}, b.Options...)
	require.Equal(b.t, b.has("sinks"), b.Sinks)
	if b.Sinks {
		opts = append(opts, attention.WithSinks(b.input("w.sinks")))
	}
	attend := attention.Full[*gorgonia.Node]
	if b.Causal {
		attend = attention.Causal
	}

	q, k, v := b.project(x)
	require.Equal(b.t, []int{b.Heads * b.HeadDim, b.KeyHeads * b.HeadDim, b.KeyHeads * b.ValueDim}, []int{q.Shape()[2], k.Shape()[2], v.Shape()[2]})
	y := b.must(attend(q, k, v, b.input("positions"), b.Heads, opts...))
	if b.has("Wo.weight") {
		return b.linear(y, "Wo")
	}
	return b.linear(y, "o_proj")
}

func (b block) check(kind string) {
	x := b.input("x")
	y := b.forward(x)
	var output gorgonia.Value
	gorgonia.Read(y, &output)

	inputs, gradients := gorgonia.Nodes{x}, []string{"dx"}
	for name := range b.recorded {
		if strings.HasPrefix(name, "dw.") {
			inputs, gradients = append(inputs, b.input(name[1:])), append(gradients, name)
		}
	}
	// Gorgonia's TapeMachine may write a product over its first operand, so give it a copy of dy.
	dy := gorgonia.NodeFromAny(b.g, b.recorded["dy"].Clone(), gorgonia.WithName("dy"))
	_, err := gorgonia.Grad(b.must(gorgonia.Sum(b.must(gorgonia.HadamardProd(dy, y)))), inputs...)
	require.NoError(b.t, err)

	var vm gorgonia.VM
	if kind == "tape" {
		vm = gorgonia.NewTapeMachine(b.g, gorgonia.BindDualValues(inputs...))
	} else {
		vm, err = machine.New(b.g)
		require.NoError(b.t, err)
	}
	defer vm.Close()
	require.NoError(b.t, vm.RunAll())

	// The recorded output for padding is meaningless, so leave it out of the comparison.
	got, width := slices.Clone(output.Data().([]float32)), y.Shape()[2]
	for token, m := range b.recorded["mask"].Int64s() {
		if m == 0 {
			copy(got[token*width:][:width], b.recorded["y"].Float32s()[token*width:])
		}
	}
	b.compare("y", got)
	for i, input := range inputs {
		grad, err := input.Grad()
		require.NoError(b.t, err)
		b.compare(gradients[i], grad.(tensor.Tensor).Data().([]float32))
	}
}

// compare compares with a recorded tensor, within 1e-5 of its largest element.
func (b block) compare(name string, got []float32) {
	want := b.recorded[name].Float32s()
	largest := math.Max(float64(slices.Max(want)), -float64(slices.Min(want)))
	approx.Absolute(b.t, want, got, 1e-5*largest, name)
}
