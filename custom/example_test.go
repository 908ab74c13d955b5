package custom_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/custom"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/machine"
)

// squaredReLU returns max(x, 0)² for each element.
func squaredReLU(x *gorgonia.Node) (*gorgonia.Node, error) {
	forward := func(y []float32, x [][]float32) error {
		for i, v := range x[0] {
			y[i] = max(v, 0) * max(v, 0)
		}
		return nil
	}
	backward := func(dx [][]float32, dy []float32, x [][]float32) error {
		for i, v := range x[0] {
			dx[0][i] = 2 * max(v, 0) * dy[i]
		}
		return nil
	}
	return custom.Apply("SquaredReLU", x.Shape(), forward, backward, x)
}

func Example() {
	g := gorgonia.NewGraph()
	x := gorgonia.NodeFromAny(g, tensor.New(tensor.WithBacking([]float32{-1, 2, 3})), gorgonia.WithName("x"))
	y := gorgonia.Must(squaredReLU(x))
	fmt.Println("gradient check:", gradcheck.Check(y, gorgonia.Nodes{x}))

	if _, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(y)), x); err != nil {
		log.Fatal(err)
	}
	m, err := machine.New(g, machine.Keep(y))
	if err != nil {
		log.Fatal(err)
	}
	if err := m.RunAll(); err != nil {
		log.Fatal(err)
	}
	dx, _ := x.Grad()
	fmt.Println(y.Value().Data(), dx.Data())
	// Output:
	// gradient check: <nil>
	// [0 4 9] [0 4 6]
}
