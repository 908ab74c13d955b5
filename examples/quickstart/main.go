// Command quickstart rotates two tokens in a graph, as the README shows.
package main

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
)

func main() {
	g := gorgonia.NewGraph()
	q := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("q"),
		gorgonia.WithShape(2, 4), gorgonia.WithInit(gorgonia.Ones())) // 2 tokens, a head of 4
	rotated := gorgonia.Must(rope.Apply(q, []int{0, 1})) // a position for each token
	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", rotated.Value().Data()) // [1.00 1.00 1.00 1.00 -0.30 1.38 0.99 1.01]
}
