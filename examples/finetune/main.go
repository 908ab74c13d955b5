// Command finetune trains low-rank adapters (LoRA) on a Llama, Mistral, Qwen2 or Qwen3
// checkpoint, and saves it with the adapters merged in. docs/finetuning.md is its manual.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/hfconfig"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

var (
	modelDir  = flag.String("model", "", "the `folder` of the checkpoint, as transformers saves it")
	dataFile  = flag.String("data", "", "a `file` of JSON lines, with input_ids and optional labels")
	outDir    = flag.String("out", "", "a new or empty `folder` for the merged model")
	steps     = flag.Int("steps", 100, "the number of updates")
	batch     = flag.Int("batch", 4, "the number of lines in an update")
	rank      = flag.Int("rank", 8, "the rank of the adapters")
	rate      = flag.Float64("rate", 3e-4, "the highest learning rate")
	maxLength = flag.Int("max-length", 2048, "the most tokens that a line may have")
	bfloat16  = flag.Bool("bfloat16", false, "train with bfloat16 matrix products, on a CPU where they are faster")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("finetune: ")
	flag.Parse()
	ensure(*modelDir != "" && *dataFile != "" && *outDir != "" && flag.NArg() == 0, "give -model, -data and -out, and only flags: see -help")
	ensure(min(*steps, *batch, *maxLength) > 0, "-steps is %d, -batch is %d and -max-length is %d, must be positive", *steps, *batch, *maxLength)
	ensure(*rank > 0 && *rank <= 1024, "-rank is %d, must be from 1 to 1024", *rank)
	ensure(*rate > 0 && *rate <= 1, "-rate is %v, must be above 0 and at most 1", *rate)
	check(os.MkdirAll(*outDir, 0o777))
	ensure(len(must(os.ReadDir(*outDir))) == 0, "-out %s has files, must be new or empty", *outDir)

	debug.SetGCPercent(10) // by default, garbage may grow as large as the model
	m := load(*modelDir)
	examples := readExamples(*dataFile, m.Weights[m.embedding].Shape()[0])
	sample := examples[:min(len(examples), 16)]
	fmt.Printf("loss on the first %d examples: %.6f\n", len(sample), m.evaluate(sample))
	copyConfigAndTokenizer(*modelDir, *outDir)

	// SIGPIPE comes when Ctrl-C also ends a program that reads the output, such as tee.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE}
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, training outlives the terminal
		signals = append(signals, syscall.SIGHUP)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), signals...)
	adapters, err := m.train(interrupted, examples)
	m.merge(adapters)
	check(nn.Save(*outDir, m.Weights))
	stop()
	ensure(err == nil, "%v; the updates before that are saved in %s", err, *outDir)
	fmt.Printf("loss of the model in %s: %.6f\n", *outDir, load(*outDir).evaluate(sample))
}

// A model is a checkpoint whose matrices stay frozen, in the format of their file.
type model struct {
	*nn.Checkpoint
	layers          []hfconfig.Layer
	embedding, head string // the names of their weights
	config          struct {
		Type         string    `json:"model_type"`
		Activation   string    `json:"hidden_act"`
		Epsilon      float64   `json:"rms_norm_eps"`
		Tied         bool      `json:"tie_word_embeddings"`
		Quantization *struct{} `json:"quantization_config"`
	}
}

func load(dir string) *model {
	m, path := &model{embedding: "model.embed_tokens.weight", head: "lm_head.weight"}, filepath.Join(dir, "config.json")
	text, c := must(os.ReadFile(path)), &m.config
	c.Activation, c.Epsilon = "silu", 1e-6 // the defaults of all four types
	err := json.Unmarshal(text, c)
	ensure(err == nil, "%s: %v", path, err)
	types := []string{"llama", "mistral", "qwen2", "qwen3"}
	ensure(slices.Contains(types, c.Type), "%s: model_type is %q, must be one of %q", path, c.Type, types)
	ensure(c.Activation == "silu", "%s: hidden_act is %q, must be silu", path, c.Activation)
	ensure(c.Quantization == nil, "%s has a quantization_config: use the model in 16 or 32 bits", path)
	m.layers, m.Checkpoint = must(hfconfig.Layers(text)), must(nn.Load(dir, nn.WithoutWidening()))
	ensure(m.layers[0].Causal, "%s: is_causal is false, must be true", path)
	if c.Tied && m.Weights[m.head] == nil { // a file may store tied weights under either name
		m.head = m.embedding
	} else if c.Tied && m.Weights[m.embedding] == nil {
		m.embedding = m.head
	}
	ensure(m.Weights[m.embedding] != nil && m.Weights[m.embedding].Dims() == 2, "%s has no matrix %s", dir, m.embedding)
	return m
}

// features returns what the head reads, [B, S, width], for [B, S] tokens and [S]
// positions. With nil adapters it is the frozen model.
func (m *model) features(tokens, positions *gorgonia.Node, adapters nn.Weights) *gorgonia.Node {
	g := tokens.Graph()
	weight := func(name string) *gorgonia.Node { return must(m.Weights.Node(g, name)) }
	norm := func(x *gorgonia.Node, name string) *gorgonia.Node {
		return must(nn.RMSNorm(x, weight(name+".weight"), m.config.Epsilon))
	}
	// linear is x·Wᵀ + bias + (x·Aᵀ)·Bᵀ.
	linear := func(x *gorgonia.Node, name string) *gorgonia.Node {
		var opts []nn.LinearOption
		if m.Weights[name+".bias"] != nil {
			opts = append(opts, nn.WithBias(weight(name+".bias")))
		}
		y := must(nn.Linear(x, weight(name+".weight"), opts...))
		if adapters == nil {
			return y
		}
		a, b := must(adapters.Node(g, name+".A")), must(adapters.Node(g, name+".B"))
		return must(gorgonia.Add(y, must(nn.Linear(must(nn.Linear(x, a)), b))))
	}

	x := must(nn.Embed(weight(m.embedding), tokens))
	for i, l := range m.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		h := norm(x, layer+"input_layernorm")
		q, k, v := linear(h, layer+"self_attn.q_proj"), linear(h, layer+"self_attn.k_proj"), linear(h, layer+"self_attn.v_proj")
		if m.config.Type == "qwen3" { // these gains are as wide as a head
			q, k = norm(q, layer+"self_attn.q_norm"), norm(k, layer+"self_attn.k_norm")
		}
		h = must(attention.Causal(q, k, v, positions, l.Heads, l.Options...)) // with the layer's RoPE and window
		x = must(gorgonia.Add(x, linear(h, layer+"self_attn.o_proj")))

		h = norm(x, layer+"post_attention_layernorm")
		h = must(nn.SwiGLU(linear(h, layer+"mlp.gate_proj"), linear(h, layer+"mlp.up_proj")))
		x = must(gorgonia.Add(x, linear(h, layer+"mlp.down_proj")))
	}
	return norm(x, "model.norm")
}

// An example is a line of the data. targets[i] is the token to predict after tokens[i].
type example struct {
	tokens, targets []int
	count           int // of the targets that are not ignored
}

const ignored = -100

func readExamples(path string, vocabulary int) (examples []example) {
	for i, line := range bytes.Split(bytes.TrimPrefix(must(os.ReadFile(path)), []byte("\ufeff")), []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		e, err := parseExample(line, vocabulary)
		ensure(err == nil, "%s, line %d: %v", path, i+1, err)
		ensure(len(e.tokens) <= *maxLength, "%s, line %d: there are %d tokens, must be at most -max-length, which is %d", path, i+1, len(e.tokens), *maxLength)
		examples = append(examples, e)
	}
	lines := len(examples)
	examples = slices.DeleteFunc(examples, func(e example) bool { return e.count == 0 })
	ensure(len(examples) > 0, "%s has no line with a token to predict", path)
	fmt.Printf("examples: %d; lines skipped for having no token to predict: %d\n", len(examples), lines-len(examples))
	return examples
}

func parseExample(line []byte, vocabulary int) (e example, err error) {
	var row struct { // with pointers, because a null would otherwise become 0
		IDs    []*int `json:"input_ids"`
		Labels []*int `json:"labels"`
		Mask   []*int `json:"attention_mask"`
	}
	if err := json.Unmarshal(line, &row); err != nil {
		return e, fmt.Errorf(`must be a JSON object such as {"input_ids":[1,2]}: %w`, err)
	}
	if row.Labels == nil {
		row.Labels = row.IDs
	}
	switch n := len(row.IDs); {
	case row.IDs == nil:
		return e, errors.New("there are no input_ids")
	case len(row.Labels) != n || row.Mask != nil && len(row.Mask) != n:
		return e, fmt.Errorf("there are %d input_ids, and labels and attention_mask must have as many entries", n)
	case slices.Contains(slices.Concat(row.IDs, row.Labels, row.Mask), nil):
		return e, errors.New("a list holds null, must hold whole numbers")
	}
	for i := range row.IDs {
		switch id, label := *row.IDs[i], *row.Labels[i]; {
		case row.Mask != nil && *row.Mask[i] == 0: // padding
		case row.Mask != nil && *row.Mask[i] != 1:
			return e, fmt.Errorf("attention_mask[%d] is %d, must be 0 or 1", i, *row.Mask[i])
		case id < 0 || id >= vocabulary:
			return e, fmt.Errorf("input_ids[%d] is %d, must be from 0 to %d", i, id, vocabulary-1)
		case label != ignored && (label < 0 || label >= vocabulary):
			return e, fmt.Errorf("labels[%d] is %d, must be %d or from 0 to %d", i, label, ignored, vocabulary-1)
		default:
			// As in transformers, a token's label is predicted from the token before it.
			if len(e.tokens) > 0 && label != ignored {
				e.targets[len(e.tokens)-1] = label
				e.count++
			}
			e.tokens, e.targets = append(e.tokens, id), append(e.targets, ignored)
		}
	}
	return e, nil
}

// A graph computes the mean loss of one example, padded to a fixed length.
type graph struct {
	tokens, targets, positions []int
	loss                       *gorgonia.Node
	trained                    []gorgonia.ValueGrad
	vm                         *machine.Machine
}

// runner returns a function that runs an example, with gradients for the adapters if
// there are any. It builds a graph for each of the lengths 16, 32, 48, 64, 80, 96, 112,
// 128, 160, 192 and so on, when it first needs it.
func (m *model) runner(adapters nn.Weights, opts ...machine.Option) func(example) (*graph, float64) {
	graphs := map[int]*graph{}
	return func(e example) (*graph, float64) {
		unit := max(16, 1<<bits.Len(uint(len(e.tokens)))/8)
		n := (len(e.tokens) + unit - 1) / unit * unit
		if graphs[n] == nil {
			g, r := gorgonia.NewGraph(), &graph{tokens: make([]int, n), targets: make([]int, n), positions: make([]int, n)}
			x := m.features(input(g, "tokens", r.tokens, 1, n), input(g, "positions", r.positions, n), adapters)
			r.loss = must(nn.LinearCrossEntropy(x, must(m.Weights.Node(g, m.head)), input(g, "targets", r.targets, 1, n)))
			if adapters != nil {
				must(gorgonia.Grad(r.loss, adapters.Nodes(g)...))
			}
			r.trained, r.vm, graphs[n] = gorgonia.NodesToValueGrads(adapters.Nodes(g)), must(machine.New(g, opts...)), r
		}
		// The padding repeats the last token, which has no target. It repeats its position
		// too, because some RoPE scalings depend on the highest position.
		r := graphs[n]
		for i := range n {
			at := min(i, len(e.tokens)-1)
			r.tokens[i], r.targets[i], r.positions[i] = e.tokens[at], e.targets[at], at
		}
		check(r.vm.RunAll())
		return r, float64(r.loss.Value().Data().(float32))
	}
}

// input adds a node that reads data on every run.
func input(g *gorgonia.ExprGraph, name string, data []int, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)), gorgonia.WithName(name))
}

// evaluate returns the mean loss over all the targets.
func (m *model) evaluate(examples []example) float64 {
	run, total, count := m.runner(nil), 0.0, 0
	for _, e := range examples {
		_, loss := run(e)
		total, count = total+loss*float64(e.count), count+e.count
	}
	return total / float64(count)
}

// newAdapters returns an A of [rank, in] and a B of [out, rank] for each projection.
// B starts at zero, so the model starts as it was.
func (m *model) newAdapters(random *rand.Rand) nn.Weights {
	adapters := nn.Weights{}
	for _, weight := range slices.Sorted(maps.Keys(m.Weights)) {
		if name, shape := strings.TrimSuffix(weight, ".weight"), m.Weights[weight].Shape(); strings.HasSuffix(name, "_proj") && len(shape) == 2 {
			a := make([]float32, *rank*shape[1])
			for i := range a {
				a[i] = float32((2*random.Float64() - 1) / math.Sqrt(float64(shape[1])))
			}
			adapters[name+".A"] = tensor.New(tensor.WithShape(*rank, shape[1]), tensor.WithBacking(a))
			adapters[name+".B"] = tensor.New(tensor.WithShape(shape[0], *rank), tensor.Of(tensor.Float32))
		}
	}
	return adapters
}

// train returns the adapters as of the last whole update, also if it stops early.
func (m *model) train(interrupted context.Context, examples []example) (nn.Weights, error) {
	random := rand.New(rand.NewPCG(1, 2))
	adapters, opts := m.newAdapters(random), []machine.Option{machine.WithSharedGradients(new(machine.GradientStore))}
	if *bfloat16 {
		opts = append(opts, machine.WithBFloat16())
	}
	run, solver := m.runner(adapters, opts...), must(nn.NewAdamW(*rate, nn.WithWeightDecay(0), nn.WithClipNorm(1)))
	// The longest line goes first, so that a lack of memory shows before there is work to lose.
	run(slices.MaxFunc(examples, func(a, b example) int { return len(a.tokens) - len(b.tokens) }))
	bar := progressbar.Default(int64(*steps))
	var order []int
	for step := range *steps {
		total, count := 0.0, 0
		for range *batch {
			if len(order) == 0 {
				order = random.Perm(len(examples))
			}
			e := examples[order[0]]
			r, loss := run(e)
			// With its count as the weight of a line, every target counts the same.
			if err := solver.Accumulate(r.trained, float64(e.count)); err != nil || interrupted.Err() != nil {
				_ = bar.Exit()
				return adapters, cmp.Or(err, errors.New("interrupted"))
			}
			total, count, order = total+loss*float64(e.count), count+e.count, order[1:]
		}
		// The rate rises over the first tenth of the steps, and then falls towards 0.
		check(solver.SetRate(*rate * min(1, 10*float64(step+1)/float64(*steps), (1-float64(step)/float64(*steps))/0.9)))
		if err := solver.Update(); err != nil {
			return adapters, err
		}
		bar.Describe(fmt.Sprintf("loss %.3f", total/float64(count)))
		_ = bar.Add(1)
	}
	return adapters, nil
}

// merge adds B·A to each projection, and gives every weight the format of its file again.
func (m *model) merge(adapters nn.Weights) {
	matrix := func(t *tensor.Dense) blas32.General {
		return blas32.General{Rows: t.Shape()[0], Cols: t.Shape()[1], Stride: t.Shape()[1], Data: t.Float32s()}
	}
	for weight := range m.Weights {
		if name := strings.TrimSuffix(weight, ".weight"); adapters[name+".A"] != nil {
			check(m.Weights.Widen(weight))
			blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, matrix(adapters[name+".B"]), matrix(adapters[name+".A"]), 1, matrix(m.Weights[weight]))
		}
		if format, ok := m.Formats[weight]; ok {
			check(m.Weights.Narrow(format, weight))
		}
	}
}

// copyConfigAndTokenizer replaces no file, so it stops a second run with the same -out.
func copyConfigAndTokenizer(from, to string) {
	for _, pattern := range []string{"config.json", "generation_config.json", "tokenizer*.*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "tekken.json", "chat_template.*"} {
		for _, name := range must(fs.Glob(os.DirFS(from), pattern)) {
			text := must(os.ReadFile(filepath.Join(from, name)))
			f := must(os.OpenFile(filepath.Join(to, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666))
			must(f.Write(text))
			check(f.Close())
		}
	}
}

func ensure(ok bool, format string, args ...any) {
	if !ok {
		log.Fatalf(format, args...)
	}
}

func check(err error) { ensure(err == nil, "%v", err) }

func must[V any](v V, err error) V {
	check(err)
	return v
}
