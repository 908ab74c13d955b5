package machine_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
)

func Example() {
	g := gorgonia.NewGraph()
	q := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("q"),
		gorgonia.WithShape(2, 2), gorgonia.WithInit(gorgonia.Ones()))
	rotated := gorgonia.Must(rope.Apply(q, []int{0, 1}))
	loss := gorgonia.Must(gorgonia.Sum(rotated))
	if _, err := gorgonia.Grad(loss, q); err != nil {
		log.Fatal(err)
	}

	vm, err := machine.New(g, machine.Keep(rotated)) // Sum reads it, so it would not last
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}
	gradient, err := q.Grad()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %.2f %.2f\n", rotated.Value().Data(), loss.Value().Data(), gradient.Data())
	// Output: [1.00 1.00 -0.30 1.38] 3.08 [1.00 1.00 1.38 -0.30]
}
