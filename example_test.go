package rope_test

import (
	"fmt"
	"log"
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
)

// Backpropagate takes the gradient of the result, where Grad takes a scalar cost.
func ExampleApply() {
	g := gorgonia.NewGraph()
	ones := func(name string) *gorgonia.Node {
		return gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName(name), gorgonia.WithShape(2, 4), gorgonia.WithInit(gorgonia.Ones()))
	}
	x, dy := ones("x"), ones("dy")
	y := gorgonia.Must(rope.Apply(x, []int{0, 1}))
	dx, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
	if err != nil {
		log.Fatal(err)
	}
	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n%.3f\n", y.Value().Data(), dx[0].Value().Data())
	// Output:
	// [1.000 1.000 1.000 1.000 -0.301 1.382 0.990 1.010]
	// [1.000 1.000 1.000 1.000 1.382 -0.301 1.010 0.990]
}

func ExampleForward() {
	q := tensor.New(tensor.WithBacking([]float64{1, 0.5, -0.8, 0.3}))
	rotated, err := rope.Forward(q, []int{2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", rotated.Data())
	// Output: [-0.8708 0.7012 -0.8058 0.2839]
}

// One token with two heads of four channels, rotated in place as Llama does.
func ExampleRotator() {
	r, err := rope.NewRotator[float32](4, rope.WithHeads(2), rope.WithPairing(rope.Halves))
	if err != nil {
		log.Fatal(err)
	}
	k := []float32{1, 0, 0, 0, 0, 1, 0, 0}
	if err := r.Forward(k, k, []int{1, 8}, []int{1}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", k)
	// Output: [0.540 0.000 0.841 0.000 0.000 1.000 0.000 0.010]
}

func ExampleNewRotator16() {
	r, err := rope.NewRotator16[uint16](rope.BFloat16, 2)
	if err != nil {
		log.Fatal(err)
	}
	k := []uint16{0x3f80, 0} // 1 and 0
	if err := r.Forward(k, k, []int{2}, []int{1}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(math.Float32frombits(uint32(k[0])<<16), math.Float32frombits(uint32(k[1])<<16))
	// Output: 0.5390625 0.83984375
}

func ExampleDescribe() {
	d, err := rope.Describe(8, rope.WithScaling(rope.YaRN{Factor: 4, OriginalLength: 1000}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.5f %.3f\n", d.Frequencies, d.AttentionFactor)
	// Output: [1.00000 0.07500 0.00500 0.00025] 1.139
}
