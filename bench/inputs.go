package main

import (
	"fmt"
	"math/rand/v2"
)

// A shape is [B,S,H,D].
type shape [4]int

func (s shape) size() int { return s[0] * s[1] * s[2] * s[3] }

func (s shape) String() string { return fmt.Sprintf("%d,%d,%d,%d", s[0], s[1], s[2], s[3]) }

func normal(n int) []float32 {
	rng, x := rand.New(rand.NewPCG(1, 0)), make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

func consecutive(first, n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = first + i
	}
	return positions
}
