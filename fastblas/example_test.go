package fastblas_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/fastblas"
)

func Example() {
	defer gorgonia.Use(gorgonia.WhichBLAS()) // a program would not switch back
	gorgonia.Use(fastblas.Implementation{})

	g := gorgonia.NewGraph()
	x := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("x"), gorgonia.WithShape(2, 3), gorgonia.WithInit(gorgonia.RangedFrom(0)))
	w := gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithName("w"), gorgonia.WithShape(3, 2), gorgonia.WithInit(gorgonia.RangedFrom(0)))
	y := gorgonia.Must(gorgonia.Mul(x, w))

	vm := gorgonia.NewTapeMachine(g)
	defer vm.Close()
	if err := vm.RunAll(); err != nil {
		log.Panic(err)
	}
	fmt.Println(y.Value().Data())
	// Output: [10 13 28 40]
}
