// Command gemm generates the kernels of package internal/gemm, whose table of
// kernels documents them.
package main

import (
	"fmt"
	"log"
	"math/bits"
	"strings"
)

func main() {
	writeX86()
	if err := writeNEON("../gemm"); err != nil {
		log.Fatal(err)
	}
}

// An element is a type of float.
type element struct{ size int }

var (
	float32s = element{4}
	elements = []element{float32s, {8}}
)

// pick returns whichever alternative is for e.
func pick[V any](e element, for32, for64 V) V {
	if e == float32s {
		return for32
	}
	return for64
}

// shift turns a count of elements into bytes.
func (e element) shift() int { return bits.TrailingZeros(uint(e.size)) }

func (e element) symbol(kernel, isa string) string { return fmt.Sprint(kernel, 8*e.size, isa) }

// parameters are those of a kernel, with T for the element's type.
type parameters struct {
	list    string
	strides []string
}

func (p parameters) of(e element) string {
	return "(" + strings.ReplaceAll(p.list, "T", pick(e, "float32", "float64")) + ")"
}

var (
	productParameters = parameters{
		"c *T, cRow int, a *T, aRow, aCol int, b *T, bRow, bStrip, m, n, k int, alpha T, add bool, ahead *int",
		[]string{"cRow", "aRow", "aCol", "bRow", "bStrip"},
	}
	dotsParameters = parameters{
		"c *T, cRow int, a *T, aRow int, b *T, bRow, m, n, k int, alpha T, add bool",
		[]string{"cRow", "aRow", "bRow"},
	}
	moveParameters = parameters{
		"dst *T, dstRow int, src *T, srcRow, rows, cols int",
		[]string{"dstRow", "srcRow"},
	}
)

// streams is how many rows of B dots reads at a time. It is also the number of
// independent sums that hides the latency of a multiply-add.
const streams = 4
