// Command gemm generates the kernels of package internal/gemm. The file kernel.go of
// that package says what each one computes.
package main

import (
	"fmt"
	"log"
	"math/bits"
	"strings"

	"github.com/gorgonia-rope/rope/internal/elem"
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

// shift returns the left shift that turns a count of elements into bytes.
func (e element) shift() int { return bits.TrailingZeros(uint(e.size)) }

func (e element) symbol(kernel, isa string) string { return fmt.Sprint(kernel, 8*e.size, isa) }

// parameters are those of a kernel, with T for the element's type.
type parameters struct {
	list    string
	strides []string
}

var halfFormats = []elem.Format{elem.Float16, elem.BFloat16}

// dotsFor returns the name and the parameters of the dots kernel for a format of B.
func dotsFor(f elem.Format) (string, parameters) {
	if f == elem.Plain {
		return "dots", dotsParameters
	}
	name := map[elem.Format]string{elem.Float16: "dotsFloat16To", elem.BFloat16: "dotsBFloat16To"}[f]
	// The kernel scales bRow itself.
	return name, parameters{strings.Replace(dotsParameters.list, "b *T", "b *uint16", 1), []string{"cRow", "aRow"}}
}

func (p parameters) of(e element) string {
	return "(" + strings.ReplaceAll(p.list, "T", pick(e, "float32", "float64")) + ")"
}

var (
	productParameters = parameters{
		"c *T, cRow int, a *T, aRow, aCol int, b *T, bRow, bStrip, m, n, k int, alpha T, add bool, prefetch *int",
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
