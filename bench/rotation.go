package main

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/parallel"
)

// A use is how the slice API is called.
type use string

const (
	outOfPlace  use = "out of place"
	inPlace     use = "in place"
	newPosition use = "new position"
)

type rotationCase struct {
	shape   shape
	use     use
	pairing rope.Pairing
}

func rotationCases() (cases []rotationCase) {
	decode, mid, prefill := shape{1, 1, 32, 128}, shape{4, 512, 8, 64}, shape{1, 2048, 32, 128}
	for _, c := range []rotationCase{
		{shape: decode, use: outOfPlace}, {shape: decode, use: newPosition},
		{shape: shape{8, 128, 4, 32}, use: outOfPlace}, {shape: shape{1, 128, 8, 64}, use: outOfPlace},
		{shape: mid, use: inPlace}, {shape: mid, use: outOfPlace},
		{shape: prefill, use: inPlace}, {shape: prefill, use: outOfPlace},
	} {
		cases = append(cases, rotationCase{c.shape, c.use, rope.Adjacent}, rotationCase{c.shape, c.use, rope.Halves})
	}
	return cases
}

// A variant is one way to call one peer.
type variant struct {
	Peer, Variant, Pairing string
	Shape                  shape
	Threads                int
}

// competes reports whether the variant does the case's job. Any may stand in for
// a rotation in place.
func (v variant) competes(c rotationCase) bool {
	return v.Shape == c.shape && (v.Pairing == "half") == (c.pairing == rope.Halves) &&
		(c.use == inPlace || !strings.Contains(v.Variant, "inplace"))
}

type timings struct{ forward, backward, copy []float64 }

func rotation() {
	type line struct {
		variant
		NS         float64
		OverheadNS float64 `json:"overhead_ns"`
	}
	cases := rotationCases()
	ours, theirs, overhead := make([]timings, len(cases)), map[variant][]float64{}, map[string][]float64{}
	for range *rounds {
		for _, name := range []string{"torch", "compile", "ort", "jax", "ggml"} {
			args := []string{"--peers", name, "--passes", "fwd", "--threads", "1"}
			if n := runtime.GOMAXPROCS(0); n > 1 {
				args = append(args, strconv.Itoa(n))
			}
			for _, l := range peer[line]("peers.py", args...) {
				theirs[l.variant] = append(theirs[l.variant], l.NS)
				if l.OverheadNS > 0 && l.Threads == 1 {
					overhead[l.Peer] = append(overhead[l.Peer], l.OverheadNS)
				}
			}
			for i, c := range cases {
				ours[i].add(c)
			}
		}
	}

	header("shape", "use", "pairing", "forward, µs", "backward, µs", "copy, µs", "best peer, µs", "which, threads", "speed-up")
	for i, c := range cases {
		best, which := math.Inf(1), variant{}
		for v, samples := range theirs {
			if v.competes(c) && median(samples) < best {
				best, which = median(samples), v
			}
		}
		forward, backward := median(ours[i].forward), median(ours[i].backward)
		row(c.shape.String(), string(c.use), c.pairing.String(), digits(forward/1e3), digits(backward/1e3),
			digits(median(ours[i].copy)/1e3), digits(best/1e3), fmt.Sprintf("%s, %d", which.Peer, which.Threads),
			ratio(best/max(forward, backward)))
	}
	fmt.Printf("\nCall overhead on one thread: ort %s µs, ggml %s µs.\n",
		digits(median(overhead["ort"])/1e3), digits(median(overhead["ggml"])/1e3))
}

// add takes one more sample of a case.
func (t *timings) add(c rotationCase) {
	const window = 50 * time.Millisecond
	r := must(rope.NewRotator[float32](c.shape[3], rope.WithSeqAxis(1), rope.WithPairing(c.pairing)))
	src, apart, positions := normal(c.shape.size()), normal(c.shape.size()), consecutive(1000, c.shape[1])
	dst, step := apart, 0
	switch c.use {
	case inPlace:
		dst = src
	case newPosition:
		step = 1
	case outOfPlace:
	}
	pass := func(rotate func(dst, src []float32, shape, positions []int) error) float64 {
		return nanoseconds(window, func() {
			positions[0] += step
			check(rotate(dst, src, c.shape[:], positions))
		})
	}
	t.forward, t.backward = append(t.forward, pass(r.Forward)), append(t.backward, pass(r.Backward))

	// Go copies large and small slices by different means, so the copy gets the
	// best of one piece, one for each thread, and many.
	best := math.Inf(1)
	for _, pieces := range []int{1, runtime.GOMAXPROCS(0), max(1, len(src)>>14)} {
		n := len(src) / pieces
		piece := parallel.Func(func(i int) { copy(apart[i*n:][:n], src[i*n:]) })
		best = min(best, nanoseconds(window, func() { parallel.Do(piece, pieces, time.Second) }))
	}
	t.copy = append(t.copy, best)
}
