package rope_test

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/machine"
)

// xPos (Sun et al., arXiv:2212.10554) multiplies pair i of a query at position p
// by ζᵢ^(p/scale) and divides that of a key by it. A score then still depends on
// the distance alone, and fades as the distance grows.
func ExampleApplyTables_xPos() {
	const seq, width, scale = 64, 8, 16.0
	g := gorgonia.NewGraph()

	// encode returns a head of ones at every position, as a query or as a key.
	encode := func(name string, sign float64) *gorgonia.Node {
		var cos, sin []float64 // [seq, width/2]
		for p := range seq {
			for i := range width / 2 {
				share := 2 * float64(i) / width
				angle := float64(p) * math.Pow(10000, -share)
				length := math.Pow((share+0.4)/1.4, sign*float64(p)/scale)
				cos, sin = append(cos, length*math.Cos(angle)), append(sin, length*math.Sin(angle))
			}
		}
		table := func(values []float64) *gorgonia.Node {
			return gorgonia.NewConstant(tensor.New(tensor.WithShape(seq, width/2), tensor.WithBacking(values)))
		}
		x := gorgonia.NewMatrix(g, tensor.Float64, gorgonia.WithShape(seq, width), gorgonia.WithName(name), gorgonia.WithInit(gorgonia.Ones()))
		return gorgonia.Must(rope.ApplyTables(x, table(cos), table(sin)))
	}
	q, k := encode("q", +1), encode("k", -1)
	scores := gorgonia.Must(gorgonia.Mul(q, gorgonia.Must(gorgonia.Transpose(k)))) // [seq, seq]

	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	if err := vm.RunAll(); err != nil {
		log.Fatal(err)
	}

	score := scores.Value().Data().([]float64)
	for _, distance := range []int{0, 6, 44} {
		// The closed form is the sum over the pairs of 2·ζ^(distance/scale)·cos(distance·frequency).
		var want float64
		for i, zeta := range []float64{0.4 / 1.4, 0.65 / 1.4, 0.9 / 1.4, 1.15 / 1.4} {
			want += 2 * math.Pow(zeta, float64(distance)/scale) * math.Cos(float64(distance)/math.Pow10(i))
		}
		fmt.Printf("distance %2d: key at 0 %.4f, key at 19 %.4f, closed form %.4f\n",
			distance, score[distance*seq], score[(distance+19)*seq+19], want)
	}
	// Output:
	// distance  0: key at 0 8.0000, key at 19 8.0000, closed form 8.0000
	// distance  6: key at 0 5.9877, key at 19 5.9877, closed form 5.9877
	// distance 44: key at 0 1.6894, key at 19 1.6894, closed form 1.6894
}

// The tables may be computed in the graph, so frequencies can be trained. Here
// the usual ones are trained until they match a rotation by planted ones.
func ExampleApplyTables_learnedFrequencies() {
	const seq, width = 8, 4
	planted := []float64{0.85, 0.2}

	rng := rand.New(rand.NewPCG(1, 2))
	values := make([]float64, seq*width)
	for i := range values {
		values[i] = rng.NormFloat64()
	}
	input := tensor.New(tensor.WithShape(seq, width), tensor.WithBacking(values))
	rotated, err := rope.Forward(input, []int{0, 1, 2, 3, 4, 5, 6, 7}, rope.WithFrequencies(planted))
	if err != nil {
		log.Fatal(err)
	}

	g := gorgonia.NewGraph()
	leaf := func(name string, value *tensor.Dense) *gorgonia.Node {
		return gorgonia.NodeFromAny(g, value, gorgonia.WithName(name))
	}
	x, target := leaf("x", input), leaf("target", rotated)
	positions := leaf("positions", tensor.New(tensor.WithShape(seq, 1), tensor.WithBacking(tensor.Range(tensor.Float64, 0, seq))))
	frequencies := leaf("frequencies", tensor.New(tensor.WithShape(1, width/2), tensor.WithBacking([]float64{1, 0.01})))

	angles := gorgonia.Must(gorgonia.Mul(positions, frequencies)) // [seq, width/2]
	y := gorgonia.Must(rope.ApplyTables(x, gorgonia.Must(gorgonia.Cos(angles)), gorgonia.Must(gorgonia.Sin(angles))))
	loss := gorgonia.Must(gorgonia.Mean(gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(y, target))))))
	if _, err := gorgonia.Grad(loss, frequencies); err != nil {
		log.Fatal(err)
	}

	vm, err := machine.New(g)
	if err != nil {
		log.Fatal(err)
	}
	solver := gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.02))
	fmt.Printf("before: %.4f\n", frequencies.Value().Data())
	for range 100 {
		if err := vm.RunAll(); err != nil {
			log.Fatal(err)
		}
		if err := solver.Step([]gorgonia.ValueGrad{frequencies}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("after:  %.4f\n", frequencies.Value().Data())
	// Output:
	// before: [1.0000 0.0100]
	// after:  [0.8500 0.2000]
}
