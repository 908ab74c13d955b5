package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

var (
	caseList = flag.String("cases", "", "the `cases` of one of the jobs models, step, decoding and generation, with spaces between them")
	peerList = flag.String("peers", "", "the `peers` of those jobs, with spaces between them, or none")
	duration = flag.Duration("time", 3*time.Second, "how long those jobs time each case")
	bfloat16 = flag.Bool("bfloat16", false, "run the job step with machine.WithBFloat16")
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

// modelSizes are batch, sequence, layers, heads, key heads, head width, hidden
// width and vocabulary. A case is one of their names, or eight such numbers.
var modelSizes = map[string]string{
	"tiny":  "16,128,2,4,4,32,384,96",
	"small": "8,256,6,6,6,64,1024,96",
	"vocab": "4,256,4,8,2,32,768,32000",
	"long":  "1,4096,2,4,2,64,768,256",
}

func modelCases() []string { return chosen(caseList, "tiny", "small", "vocab", "long") }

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

// models times a whole training step. Each sample has its own process, for the
// sake of its peak memory.
func models() {
	// Without the instructions, bfloat16 is float32 here and slow in the peers.
	ours, peers := []string{"rope"}, []string{"torch", "torch-compile", "jax"}
	if must(machine.New(gorgonia.NewGraph(), machine.WithBFloat16())).BFloat16() {
		ours, peers = append(ours, "rope-bf16"), append(peers, "torch-bf16", "torch-bf16-compile", "jax-bf16")
	}
	peers = chosen(peerList, peers...)

	header(slices.Concat([]string{"tokens/s (peak MiB)"}, ours, peers, []string{"speed-up", "in bfloat16", "memory"})...)
	for _, name := range modelCases() {
		rates, peaks := map[string][]float64{}, map[string][]float64{}
		record := func(who string, r stepResult) {
			rates[who], peaks[who] = append(rates[who], r.Rate), append(peaks[who], r.Peak)
		}
		for range *rounds {
			for _, who := range ours {
				var r stepResult
				check(json.Unmarshal(output(must(os.Executable()),
					"-cases", name, "-time", duration.String(), fmt.Sprint("-bfloat16=", isBFloat16(who)), "step"), &r))
				record(who, r)
			}
			for _, who := range peers {
				record(who, peer[stepResult]("models.py", who, dimsOf(name), "--seconds", fmt.Sprint(duration.Seconds()))[0])
			}
		}

		cells := []string{name}
		for _, who := range slices.Concat(ours, peers) {
			cells = append(cells, fmt.Sprintf("%s (%.0f)", cell(rates[who]), median(peaks[who])))
		}
		var leanest []float64
		fastest := map[bool][]float64{} // by isBFloat16
		for _, who := range peers {
			if best := fastest[isBFloat16(who)]; best == nil || median(rates[who]) > median(best) {
				fastest[isBFloat16(who)] = rates[who]
			}
			if leanest == nil || median(peaks[who]) < median(leanest) {
				leanest = peaks[who]
			}
		}
		row(append(cells, quotient(rates["rope"], fastest[false]), quotient(rates["rope-bf16"], fastest[true]), quotient(peaks["rope"], leanest))...)
	}
}

func isBFloat16(who string) bool { return strings.Contains(who, "bf16") }

// step is our side of models, in this process, where it can be profiled.
func step() {
	for _, name := range modelCases() {
		var batch, seq int
		m := &llama{weights: nn.Weights{}}
		if _, err := fmt.Sscanf(dimsOf(name), "%d,%d,%d,%d,%d,%d,%d,%d",
			&batch, &seq, &m.layers, &m.heads, &m.keyHeads, &m.headDim, &m.hidden, &m.vocab); err != nil {
			log.Fatalf("case is %q, must be tiny, small, vocab, long, or sizes such as %s", name, modelSizes["tiny"])
		}
		rate := float64(batch*seq) / seconds(trainingStep(m, batch, seq))
		check(json.NewEncoder(os.Stdout).Encode(stepResult{dimsOf(name), math.Round(rate), peakMiB()}))
	}
}

// trainingStep returns a step on random tokens, with clipping and AdamW.
func trainingStep(m *llama, batch, seq int) func() {
	g, tokens, labels := gorgonia.NewGraph(), make([]int, batch*seq), make([]int, batch*seq)
	x := m.features(input(g, "tokens", tokens, batch, seq), input(g, "positions", consecutive(0, seq), seq), nil)
	loss := must(nn.LinearCrossEntropy(x, m.table(g, "head"), input(g, "labels", labels, batch, seq)))
	must(gorgonia.Grad(loss, m.weights.Nodes(g)...))
	var opts []machine.Option
	if *bfloat16 {
		opts = append(opts, machine.WithBFloat16())
	}
	vm, solver := must(machine.New(g, opts...)), must(nn.NewAdamW(1e-3, nn.WithClipNorm(1)))
	weights, random := gorgonia.NodesToValueGrads(m.weights.Nodes(g)), rand.New(rand.NewPCG(1, 0))
	return func() {
		for i := range tokens {
			tokens[i], labels[i] = random.IntN(m.vocab), random.IntN(m.vocab)
		}
		check(vm.RunAll())
		check(solver.Step(weights))
	}
}

// seconds times a long call as peers/timing.py does: the median of at least
// three, after two to warm up.
func seconds(call func()) float64 {
	call()
	call()
	var samples []float64
	for start := time.Now(); len(samples) < 3 || time.Since(start) < *duration; {
		t := time.Now()
		call()
		samples = append(samples, time.Since(t).Seconds())
	}
	return median(samples)
}

// peakMiB returns the most memory that this process has held. The figure of
// getrusage would include that of the process that started it.
func peakMiB() float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	var kib float64
	must(fmt.Sscan(rest, &kib))
	return math.Round(kib / 1024)
}
func cell(samples []float64) string {
	if len(samples) == 0 {
		return "-"
	}
	return digits(median(samples))
}

// quotient prints the ratio of two medians, if both were measured.
func quotient(a, b []float64) string {
	if len(a) == 0 || len(b) == 0 {
		return "-"
	}
	return ratio(median(a) / median(b))
}
