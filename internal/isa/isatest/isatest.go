// Package isatest runs tests on the kernels of each instruction set.
package isatest

import (
	"math/rand/v2"
	"testing"

	"github.com/gorgonia-rope/rope/internal/isa"
)

// Each runs the tests once for every instruction set that the CPU has, with seeded
// random numbers. It calls use to switch the package under test to a set's kernels,
// and at the end to switch it back.
func Each(t *testing.T, use func(isa.Set), tests ...func(*testing.T, *rand.Rand)) {
	defer use(isa.Best())
	for _, set := range isa.Available() {
		use(set)
		for _, test := range tests {
			t.Run(string(set), func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
		}
	}
}
