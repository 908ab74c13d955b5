package hfconfig_test

import (
	"fmt"
	"log"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

func ExampleParse() {
	config := []byte(`{"model_type": "glm", "head_dim": 4}`)
	r, err := hfconfig.Parse(config, "")
	if err != nil {
		log.Fatal(err)
	}
	rotator, err := rope.NewRotator[float32](r.HeadDim, r.Options...)
	if err != nil {
		log.Fatal(err)
	}

	// The file does not say so, but GLM rotates half of a head, in adjacent pairs.
	q := []float32{1, 0, 1, 0}
	if err := rotator.Forward(q, q, []int{1, 1, 1, r.HeadDim}, []int{1}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", q)
	// Output: [0.540 0.841 1.000 0.000]
}
