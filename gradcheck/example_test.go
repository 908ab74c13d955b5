package gradcheck_test

import (
	"fmt"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/gradcheck"
)

func ExampleCheck() {
	g := gorgonia.NewGraph()
	q := gorgonia.NewMatrix(g, tensor.Float64, gorgonia.WithName("q"),
		gorgonia.WithShape(3, 8), gorgonia.WithInit(gorgonia.Gaussian(0, 1)))
	rotated := gorgonia.Must(rope.Apply(q, []int{0, 1, 2}))
	fmt.Println(gradcheck.Check(rotated, gorgonia.Nodes{q}))

	// Gorgonia's InverseSqrt has a wrong gradient.
	x := gorgonia.NewScalar(g, tensor.Float64, gorgonia.WithName("x"), gorgonia.WithValue(4.0))
	fmt.Println(gradcheck.Check(gorgonia.Must(gorgonia.InverseSqrt(x)), gorgonia.Nodes{x}))
	// Output:
	// <nil>
	// gradcheck: input x, element 0 at []: the gradient is -4, but central differences give -0.0625
}
