package nn_test

import (
	"fmt"
	"log"
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
	"github.com/gorgonia-rope/rope/nn"
)

// This trains a tiny language model to follow each of three tokens with the next.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	w := nn.Weights{
		"embedding": tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float32{1, 0, 0, 1, -1, -1})),
		"norm":      tensor.Ones(tensor.Float32, 2),
		"head":      tensor.New(tensor.WithShape(3, 2), tensor.Of(tensor.Float32)), // [vocabulary, width]
	}
	g := gorgonia.NewGraph()
	weight := func(name string) *gorgonia.Node { return gorgonia.Must(w.Node(g, name)) }

	x := gorgonia.Must(nn.Embed(weight("embedding"), []int{0, 1, 2})) // [tokens, width]
	x = gorgonia.Must(nn.RMSNorm(x, weight("norm"), 1e-5))
	loss := gorgonia.Must(nn.LinearCrossEntropy(x, weight("head"), []int{1, 2, 0}))
	_, err := gorgonia.Grad(loss, w.Nodes(g)...)
	check(err)

	vm, err := machine.New(g)
	check(err)
	defer vm.Close()
	solver, err := nn.NewAdamW(0.1)
	check(err)
	for step := range 51 {
		check(vm.RunAll())
		if step%50 == 0 {
			fmt.Printf("step %d: loss %.2f\n", step, loss.Value().Data())
		}
		check(solver.Step(gorgonia.NodesToValueGrads(w.Nodes(g))))
	}
	// Output:
	// step 0: loss 1.10
	// step 50: loss 0.00
}

// A frozen weight can stay in 16 bits. Load gives such weights with WithoutWidening.
func ExampleLinear_frozenWeight() {
	w := nn.Weights{"w": tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float32{1, 0, 0, 1, 0.5, 0.5}))}
	if err := w.Narrow(rope.BFloat16, "w"); err != nil {
		log.Fatal(err)
	}
	g := gorgonia.NewGraph()
	x := gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(1, 2), tensor.WithBacking([]float32{2, 4})), gorgonia.WithName("x"))
	y := gorgonia.Must(nn.Linear(x, gorgonia.Must(w.Node(g, "w"))))

	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(w["w"].Dtype(), y.Dtype(), y.Value().Data())
	// Output: bfloat16 float32 [2 4 3]
}

// A head of zeros gives each of its four classes the probability 1/4.
func ExampleLinearLogProbs() {
	g := gorgonia.NewGraph()
	x := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(3, 8), gorgonia.WithName("x"), gorgonia.WithInit(gorgonia.Ones()))
	head := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(4, 8), gorgonia.WithName("head"), gorgonia.WithInit(gorgonia.Zeroes()))
	logProbs := gorgonia.Must(nn.LinearLogProbs(x, head, []int{-100, 3, 1})) // the first token is ignored

	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	values := logProbs.Value().Data().([]float32)
	fmt.Printf("%.3f, perplexity %.1f\n", values, math.Exp(-float64(values[1]+values[2])/2))
	// Output: [0.000 -1.386 -1.386], perplexity 4.0
}
