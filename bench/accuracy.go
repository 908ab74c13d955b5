package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gorgonia-rope/rope"
)

func accuracy() {
	type line struct {
		Peer     string
		Position int
		MaxError float64 `json:"max_error"`
	}
	columns, cells := []string{"largest error at position"}, map[string][]string{}
	names := []string{"rope"}
	for _, l := range peer[line]("peers.py", "--accuracy") {
		if position := strconv.Itoa(l.Position); !slices.Contains(columns, position) {
			columns = append(columns, position)
			cells["rope"] = append(cells["rope"], fmt.Sprintf("%.1e", largestError(l.Position)))
		}
		if cells[l.Peer] == nil {
			names = append(names, l.Peer)
		}
		cells[l.Peer] = append(cells[l.Peer], fmt.Sprintf("%.1e", l.MaxError))
	}
	header(columns...)
	for _, name := range names {
		row(append([]string{name}, cells[name]...)...)
	}
}

// largestError rotates at the 64 positions that end at last, and returns the largest
// difference from a float64 result, whose own error there is below 1e-8.
func largestError(last int) (largest float64) {
	const seq, heads, pairs = 64, 32, 64
	s := shape{1, seq, heads, 2 * pairs}
	x, y, positions := normal(s.size()), make([]float32, s.size()), consecutive(last-seq+1, seq)
	check(must(rope.NewRotator[float32](2*pairs, rope.WithSeqAxis(1))).Forward(y, x, s[:], positions))
	for i := range len(x) / 2 {
		sin, cos := math.Sincos(float64(positions[i/(heads*pairs)]) * math.Pow(10000, -float64(i%pairs)/pairs))
		a, b := float64(x[2*i]), float64(x[2*i+1])
		largest = max(largest, math.Abs(a*cos-b*sin-float64(y[2*i])), math.Abs(a*sin+b*cos-float64(y[2*i+1])))
	}
	return largest
}
