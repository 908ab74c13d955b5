package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/machine"
)

// A decodingCase is one token of attention in each layer. Each layer has its own KV
// cache, so that, as in a real model, none of them stays in the CPU's cache.
type decodingCase struct{ heads, keyHeads, headDim, tokens, layers int }

func parseDecodingCase(name string) (c decodingCase) {
	if _, err := fmt.Sscanf(name, "%d,%d,%d,%d,%d", &c.heads, &c.keyHeads, &c.headDim, &c.tokens, &c.layers); err != nil {
		log.Fatalf("case is %q, must be heads, key heads, head width, tokens and layers, such as 9,3,64,2048,30", name)
	}
	return c
}

// decoding times attention on a cache. Our time includes the rotation, and
// PyTorch's does not.
func decoding() {
	cases := chosen(caseList, "32,8,128,128,30", "32,8,128,2048,16", "32,8,128,16384,2", "9,3,64,128,30", "9,3,64,2048,30", "9,3,64,16384,10")
	window, micros := *duration/5, map[string]results{}
	for _, name := range cases {
		micros[name] = results{}
	}
	record := func(name, who string, s float64) {
		micros[name].add(who, s*1e6/float64(parseDecodingCase(name).layers))
	}
	for range *rounds {
		for _, name := range cases {
			c := parseDecodingCase(name)
			record(name, "rope", seconds(window, c.step()))
			record(name, "float16", seconds(window, c.step(attention.WithFloat16())))
			record(name, "bfloat16", seconds(window, c.step(attention.WithBFloat16())))
			record(name, "reading", readingSeconds([][]float32{slices.Repeat([]float32{1}, c.layers*2*c.keyHeads*c.tokens*c.headDim)}))
		}
		for _, who := range chosen(peerList, "torch", "torch-bf16") {
			for name, s := range peerSeconds(who, cases, window) {
				record(name, who, s)
			}
		}
	}

	header("heads/key heads × width", "tokens", "reading the cache, µs", "rope, µs", "PyTorch, µs", "speed-up",
		"float16, µs", "bfloat16, µs", "PyTorch in bfloat16, µs", "speed-up")
	for _, name := range cases {
		c, r := parseDecodingCase(name), micros[name]
		row(fmt.Sprintf("%d/%d × %d", c.heads, c.keyHeads, c.headDim), fmt.Sprint(c.tokens), cell(r["reading"]),
			cell(r["rope"]), cell(r["torch"]), quotient(r["torch"], r["rope"]),
			cell(r["float16"]), cell(r["bfloat16"]), cell(r["torch-bf16"]), quotient(r["torch-bf16"], r["bfloat16"]))
	}
}

// step returns a call that decodes the last token, and then removes it from the caches.
func (c decodingCase) step(opts ...attention.CacheOption) func() {
	caches, earlier := newCaches(c.layers, c.tokens, opts...), c.tokens-1
	check(c.attend(caches[:1], c.keyHeads, consecutive(0, earlier)).RunAll()) // fewer heads fill it sooner
	for _, cache := range caches[1:] {
		check(cache.CopyFrom(caches[0]))
	}
	vm := c.attend(caches, c.heads, []int{earlier})
	return func() {
		check(vm.RunAll())
		truncate(caches, earlier)
	}
}

// attend returns a machine that adds tokens to each cache.
func (c decodingCase) attend(caches []*attention.Cache, heads int, positions []int) *machine.Machine {
	g, n := gorgonia.NewGraph(), len(positions)
	rows := func(name string, heads int) *gorgonia.Node {
		return input(g, name, normal(n*heads*c.headDim), 1, n, heads*c.headDim)
	}
	q, k, v, at := rows("q", heads), rows("k", c.keyHeads), rows("v", c.keyHeads), input(g, "positions", positions, n)
	for _, cache := range caches {
		must(attention.Causal(q, k, v, at, heads, attention.WithRoPE(rope.WithPairing(rope.Halves)), attention.WithCache(cache)))
	}
	return must(machine.New(g))
}

func newCaches(layers, capacity int, opts ...attention.CacheOption) (caches []*attention.Cache) {
	for range layers {
		caches = append(caches, must(attention.NewCache(capacity, opts...)))
	}
	return caches
}

func truncate(caches []*attention.Cache, length int) {
	for _, cache := range caches {
		check(cache.Truncate(length))
	}
}

// peerSeconds returns the time that a peer of decode.py takes for each case.
func peerSeconds(who string, cases []string, window time.Duration, flags ...string) map[string]float64 {
	return peer[map[string]float64]("decode.py", slices.Concat([]string{who, "--seconds", fmt.Sprint(window.Seconds())}, flags, cases)...)[0]
}

// readingSeconds returns the least time that it takes to read the data, on all threads.
func readingSeconds(data [][]float32) float64 {
	best := math.Inf(1)
	for _, size := range []int{1 << 16, 1 << 20} {
		var pieces [][]float32
		for _, x := range data {
			pieces = slices.AppendSeq(pieces, slices.Chunk(x, size))
		}
		sums := make([]float32, len(pieces))
		read := parallel.Func(func(i int) { sums[i] = touch(pieces[i]) })
		best = min(best, seconds(*duration/10, func() { parallel.Do(read, len(pieces), time.Second) }))
	}
	return best
}

// touch reads a number from each cache line. It goes through four parts at once,
// since memory serves several streams faster than one.
func touch(x []float32) (sum float32) {
	const line = 16
	n := len(x) / 4
	a, b, c, d := x[:n], x[n:][:n], x[2*n:][:n], x[3*n:][:n]
	for i := 0; i < n; i += line {
		sum += (a[i] + b[i]) + (c[i] + d[i])
	}
	return sum
}
