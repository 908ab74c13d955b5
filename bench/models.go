package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

var (
	caseList = flag.String("cases", "", "the `cases` of one of the jobs graphs, models, step, decoding and generation, with spaces between them")
	peerList = flag.String("peers", "", "the `peers` of those jobs, with spaces between them, or none")
	duration = flag.Duration("time", time.Second, "how long those jobs time each case; decoding takes a fifth of it")
	bfloat16 = flag.Bool("bfloat16", false, "run the jobs graphs, step and generation with machine.WithBFloat16")
	tape     = flag.Bool("tape", false, "run the job step on Gorgonia's TapeMachine")
	savePath = flag.String("save", "", "only write the frozen weights of a case of the job step to this `file`, in bfloat16")
)

// chosen returns the words of a flag, or the defaults if it has none.
func chosen(list *string, defaults ...string) []string {
	switch *list {
	case "":
		return defaults
	case "none":
		return nil
	}
	return strings.Fields(*list)
}

// modelSizes are batch, sequence, layers, heads, key heads, head width, hidden width and
// vocabulary. A ninth number is the rank of LoRA adapters on a frozen model. When such a
// case runs in bfloat16, its frozen weights are stored in bfloat16 too. A case is one of
// these names, or a list of such numbers.
var modelSizes = map[string]string{
	"tiny":  "16,128,2,4,4,32,384,96",
	"small": "8,256,6,6,6,64,1024,96",
	"vocab": "4,256,4,8,2,32,768,32000",
	"long":  "1,4096,2,4,2,64,768,256",
	"lora":  "2,256,12,9,3,64,1536,49152,8",
}

func modelCases() []string { return chosen(caseList, "tiny", "small", "vocab", "long", "lora") }

func dimsOf(name string) string {
	if dims, ok := modelSizes[name]; ok {
		return dims
	}
	return name
}

// A stepResult is what models.py and the job step print.
type stepResult struct {
	Dims string  `json:"dims"`
	Rate float64 `json:"tokens_per_s"`
	Peak float64 `json:"peak_mib"`
}

// models times a whole training step. Each sample has its own process, so that its
// peak memory can be measured.
func models() {
	precisions := []string{"float32"}
	// On a CPU without bfloat16 instructions, we would compute in float32 and the peers
	// would be slow.
	if must(machine.New(gorgonia.NewGraph(), machine.WithBFloat16())).BFloat16() {
		precisions = append(precisions, "bfloat16")
	}
	header("model", "products", "rope, tokens/s", "fastest peer", "speed-up", "rope, peak MiB", "leanest peer", "share")
	for _, name := range modelCases() {
		for _, precision := range precisions {
			compareSteps(name, precision)
		}
	}
}

// compareSteps prints a row of models. Peers are slow to start, so after the first round
// it runs only those that were nearly the fastest.
func compareSteps(name, precision string) {
	low := precision == "bfloat16"
	peers := slices.DeleteFunc(chosen(peerList, "torch", "torch-compile", "jax", "torch-bf16", "torch-bf16-compile", "jax-bf16"),
		func(who string) bool { return strings.Contains(who, "bf16") != low })
	rates, peaks := results{}, results{}
	record := func(who string, r stepResult) {
		log.Printf("%s, %s, %s: %.0f tokens/s, %.0f MiB", name, precision, who, r.Rate, r.Peak)
		rates.add(who, r.Rate)
		peaks.add(who, r.Peak)
	}
	for round := range *rounds {
		var ours stepResult
		check(json.Unmarshal(output(must(os.Executable()), "-cases", name, "-time", duration.String(), fmt.Sprint("-bfloat16=", low), "step"), &ours))
		record("rope", ours)
		for _, who := range peers {
			if round == 0 || median(rates[who]) > 0.9*median(rates[rates.highest(peers)]) {
				record(who, peer[stepResult]("models.py", who, dimsOf(name), "--seconds", fmt.Sprint(duration.Seconds()))[0])
			}
		}
	}
	fastest, leanest := rates.highest(peers), peaks.lowest(peers)
	row(name, precision, cell(rates["rope"]), rates.credited(fastest), quotient(rates["rope"], rates[fastest]),
		cell(peaks["rope"]), peaks.credited(leanest), quotient(peaks["rope"], peaks[leanest]))
}

// step times our training step of the job models in this process, where it can be
// profiled.
func step() {
	for _, name := range modelCases() {
		m, batch, seq := parseModel(name)
		if *bfloat16 && m.rank > 0 {
			m.weights = loadFrozenWeights(name)
		}
		rate := float64(batch*seq) / seconds(*duration, trainingStep(m, batch, seq))
		check(json.NewEncoder(os.Stdout).Encode(stepResult{dimsOf(name), math.Round(rate), peakMiB()}))
	}
}

// parseModel returns the model of a case, whose weights are not drawn yet.
func parseModel(name string) (m *llama, batch, seq int) {
	m = &llama{weights: nn.Weights{}}
	n, _ := fmt.Sscanf(dimsOf(name), "%d,%d,%d,%d,%d,%d,%d,%d,%d",
		&batch, &seq, &m.layers, &m.heads, &m.keyHeads, &m.headDim, &m.hidden, &m.vocab, &m.rank)
	if n < 8 {
		log.Fatalf("case is %q, must be one of %v, or sizes such as %s", name, slices.Sorted(maps.Keys(modelSizes)), modelSizes["tiny"])
	}
	return m, batch, seq
}

// loadFrozenWeights reads the weights of a case from a bfloat16 file. Another
// process writes the file, so that this one never holds them in float32.
func loadFrozenWeights(name string) nn.Weights {
	folder := must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "model.safetensors")
	output(must(os.Executable()), "-cases", name, "-save", path)
	return must(nn.Load(path, nn.WithoutWidening())).Weights
}

// saveFrozenWeights writes that file, which has no adapters.
func saveFrozenWeights(name, path string) {
	m, _, _ := parseModel(name)
	m.rank = 0
	m.loss([]int{0}, []int{0}, 1)
	check(nn.Save(path, m.weights, nn.WithFormat(rope.BFloat16)))
}

// loss builds a graph that reads the tokens and labels of a batch on every run.
func (m *llama) loss(tokens, labels []int, batch int) *gorgonia.Node {
	g, seq := gorgonia.NewGraph(), len(tokens)/batch
	x := m.features(input(g, "tokens", tokens, batch, seq), input(g, "positions", consecutive(0, seq), seq), nil)
	return must(nn.LinearCrossEntropy(x, m.table(g, "head"), input(g, "labels", labels, batch, seq)))
}

// trainingStep returns a step on random tokens, with clipping and AdamW.
func trainingStep(m *llama, batch, seq int) func() {
	tokens, labels := make([]int, batch*seq), make([]int, batch*seq)
	loss := m.loss(tokens, labels, batch)
	g := loss.Graph()
	must(gorgonia.Grad(loss, m.trained(g)...))
	var vm gorgonia.VM = must(machine.New(g, machineOptions()...))
	if *tape {
		vm = gorgonia.NewTapeMachine(g)
	}
	solver := must(nn.NewAdamW(1e-3, nn.WithClipNorm(1)))
	weights, random := gorgonia.NodesToValueGrads(m.trained(g)), rand.New(rand.NewPCG(1, 0))
	return func() {
		for i := range tokens {
			tokens[i], labels[i] = random.IntN(m.vocab), random.IntN(m.vocab)
		}
		vm.Reset()
		check(vm.RunAll())
		check(solver.Step(weights))
	}
}

func machineOptions() []machine.Option {
	if *bfloat16 {
		return []machine.Option{machine.WithBFloat16()}
	}
	return nil
}

// peakMiB returns the most memory that this process has held. The figure of
// getrusage would include that of the process that started it.
func peakMiB() float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	var kib float64
	must(fmt.Sscan(rest, &kib))
	return math.Round(kib / 1024)
}
