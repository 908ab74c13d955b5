package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/half"
	"github.com/gorgonia-rope/rope/internal/parallel"
	"github.com/gorgonia-rope/rope/machine"
)

// A rotationCase is one line of a table, in one pairing, as peers.py names it.
type rotationCase struct {
	Shape          shape
	Dtype, Pairing string
	Backward       bool
}

// The shapes of the tables. No kernel is unrolled for the head width of oddShape.
var (
	oneToken, oddShape, trainShape = shape{1, 1, 32, 128}, shape{1, 37, 6, 56}, shape{8, 128, 4, 32}
	inL2, inL3                     = shape{1, 128, 8, 64}, shape{4, 512, 8, 64}
)

var pairings = map[string]rope.Pairing{"interleaved": rope.Adjacent, "half": rope.Halves}

var peerNames = map[string]string{"torch": "PyTorch", "compile": "torch.compile", "ort": "ONNX Runtime", "jax": "JAX", "ggml": "ggml"}

// A contender is one implementation of a case. It is ours if Peer is empty.
type contender struct {
	rotationCase
	Peer, Variant string
	Threads       int
}

// rotationTimes holds samples in nanoseconds.
type rotationTimes map[contender][]float64

const rotationWindow = 20 * time.Millisecond

func rotation() {
	var graphs, plain []rotationCase
	for _, s := range []shape{oneToken, oddShape, inL2, trainShape, inL3} {
		graphs = append(graphs, rotationCase{Shape: s, Dtype: "float32", Backward: true})
	}
	for _, dtype := range []string{"float32", "float16", "bfloat16"} {
		for _, s := range []shape{oneToken, inL2, inL3} {
			plain = append(plain, rotationCase{Shape: s, Dtype: dtype})
		}
	}

	times, all := rotationTimes{}, slices.Concat(graphs, plain)
	for range *rounds {
		for _, names := range [][]string{{"torch", "compile", "ort"}, {"jax", "ggml"}} {
			for _, name := range names {
				times.samplePeer(name, all)
			}
			times.sampleOurs(all)
		}
	}

	fmt.Print("Forward and backward through `rope.Apply`, in µs. Each cell is `Adjacent` / `Halves`.\n\n")
	header("B,S,H,D", "`machine`", "TapeMachine", "best peer", "which", "speed-up")
	for _, c := range graphs {
		row(c.Shape.String(), times.ours(c, "machine"), times.ours(c, "tape"), times.theirs(c), times.winners(c), times.speedUp(c, "machine"))
	}
	fmt.Print("\nForward on slices, in µs. The speed-up is out of place.\n\n")
	header("B,S,H,D", "type", "out of place", "in place", "copy", "best peer", "which", "speed-up")
	for _, c := range plain {
		copied := median(times[contender{rotationCase: c, Variant: "copy"}])
		row(c.Shape.String(), c.Dtype, times.ours(c, "apart"), times.ours(c, "in place"), digits(copied/1e3),
			times.theirs(c), times.winners(c), times.speedUp(c, "apart"))
	}
}

// inBothPairings returns a cell of a table.
func inBothPairings(c rotationCase, text func(rotationCase) string) string {
	adjacent, halves := c, c
	adjacent.Pairing, halves.Pairing = "interleaved", "half"
	return text(adjacent) + " / " + text(halves)
}

func (t rotationTimes) ours(c rotationCase, variant string) string {
	return inBothPairings(c, func(c rotationCase) string { return digits(median(t[contender{c, "", variant, 0}]) / 1e3) })
}

func (t rotationTimes) theirs(c rotationCase) string {
	return inBothPairings(c, func(c rotationCase) string { return digits(median(t[t.bestPeer(c)]) / 1e3) })
}

func (t rotationTimes) winners(c rotationCase) string {
	return inBothPairings(c, func(c rotationCase) string { return peerNames[t.bestPeer(c).Peer] })
}

func (t rotationTimes) speedUp(c rotationCase, variant string) string {
	return inBothPairings(c, func(c rotationCase) string {
		return fmt.Sprintf("%.1fx", median(t[t.bestPeer(c)])/median(t[contender{c, "", variant, 0}]))
	})
}

// bestPeer returns the fastest that does not work in place.
func (t rotationTimes) bestPeer(c rotationCase) (best contender) {
	least := math.Inf(1)
	for v, samples := range t {
		if v.rotationCase == c && v.Peer != "" && !strings.Contains(v.Variant, "inplace") && median(samples) < least {
			best, least = v, median(samples)
		}
	}
	return best
}

func (t rotationTimes) samplePeer(name string, cases []rotationCase) {
	args := []string{"--peers", name, "--seconds", fmt.Sprint(rotationWindow.Seconds()), "--threads", strconv.Itoa(parallel.Threads())}
	// PyTorch keeps to one thread by itself where that is faster.
	if parallel.Threads() > 1 && name != "torch" && name != "compile" {
		args = append(args, "1")
	}
	for _, c := range cases {
		if name == "compile" && c.Shape.size() < inL2.size() {
			continue // its call alone takes longer than the best peer
		}
		passes := "fwd"
		if c.Backward {
			passes = "fwd+bwd"
		}
		args = append(args, "--case", c.Shape.String(), c.Dtype, passes)
	}
	type line struct {
		contender
		NS float64
	}
	for _, l := range peer[line]("peers.py", args...) {
		t[l.contender] = append(t[l.contender], l.NS)
	}
}

func (t rotationTimes) sampleOurs(cases []rotationCase) {
	for _, c := range cases {
		for name, pairing := range pairings {
			opts, paired := []rope.Option{rope.WithSeqAxis(1), rope.WithPairing(pairing)}, c
			paired.Pairing = name
			switch width := c.Shape[3]; {
			case c.Backward:
				t.sampleGraph(paired, opts)
			case c.Dtype == "float16":
				sampleSlices(t, paired, must(rope.NewRotator16[half.Float16](rope.Float16, width, opts...)), narrowed[half.Float16])
			case c.Dtype == "bfloat16":
				sampleSlices(t, paired, must(rope.NewRotator16[half.BFloat16](rope.BFloat16, width, opts...)), narrowed[half.BFloat16])
			default:
				sampleSlices(t, paired, must(rope.NewRotator[float32](width, opts...)), normal)
			}
		}
	}
}

func (t rotationTimes) add(c rotationCase, variant string, ns float64) {
	v := contender{rotationCase: c, Variant: variant}
	t[v] = append(t[v], ns)
}

// sampleGraph does what the peers do: it computes y and dx from x and dy.
func (t rotationTimes) sampleGraph(c rotationCase, opts []rope.Option) {
	g := gorgonia.NewGraph()
	x, dy := input(g, "x", normal(c.Shape.size()), c.Shape[:]...), input(g, "dy", normal(c.Shape.size()), c.Shape[:]...)
	y := must(rope.Apply(x, consecutive(1000, c.Shape[1]), opts...))
	must(gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x}))

	sample := func(variant string, vm gorgonia.VM) {
		runtime.GC() // which would otherwise take a core from the timing
		t.add(c, variant, nanoseconds(rotationWindow, func() {
			vm.Reset()
			check(vm.RunAll())
		}))
		check(vm.Close())
	}
	sample("machine", must(machine.New(g)))
	sample("tape", gorgonia.NewTapeMachine(g))
}

func sampleSlices[T float32 | ~uint16](t rotationTimes, c rotationCase, r *rope.Rotator[T], random func(n int) []T) {
	src, positions := random(c.Shape.size()), consecutive(1000, c.Shape[1])
	dst := slices.Clone(src)
	runtime.GC()
	t.add(c, "apart", nanoseconds(rotationWindow, func() { check(r.Forward(dst, src, c.Shape[:], positions)) }))
	t.add(c, "in place", nanoseconds(rotationWindow, func() { check(r.Forward(dst, dst, c.Shape[:], positions)) }))

	// Go copies large and small slices by different means, so take the best time of three:
	// in one piece, in one piece for each thread, and in many pieces.
	best := math.Inf(1)
	for _, pieces := range []int{1, parallel.Threads(), max(1, len(src)>>14)} {
		n := len(src) / pieces
		piece := parallel.Func(func(i int) { copy(dst[i*n:][:n], src[i*n:]) })
		best = min(best, nanoseconds(rotationWindow/2, func() { parallel.Do(piece, pieces, time.Second) }))
	}
	c.Pairing = ""
	t.add(c, "copy", best)
}

func narrowed[H half.Float](n int) []H {
	x := make([]H, n)
	half.Narrow(x, normal(n))
	return x
}
