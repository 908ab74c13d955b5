// Command attention writes an attention block with Gorgonia's own ops and rope.Apply,
// checks its gradients, and trains it to name the token two places back. The block
// knows nothing else about order, so it learns the task with RoPE and not without.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/gradcheck"
	"github.com/gorgonia-rope/rope/machine"
)

const (
	batch, length, vocab = 16, 24, 12 // B, S and V
	heads, headDim       = 2, 16      // H and D
	rows, width          = batch * length, heads * headDim
	distance, steps      = 2, 300
)

var must = gorgonia.Must

func main() {
	train("with RoPE", true)
	train("without RoPE", false)
}

// block returns the logits, [B*S, V], for one-hot tokens x of the same shape.
func block(x *gorgonia.Node, weight func(in, out int) *gorgonia.Node, useRoPE bool) *gorgonia.Node {
	project := func() *gorgonia.Node {
		y := must(gorgonia.Mul(x, weight(vocab, width)))                           // [B*S, H*D]
		y = must(gorgonia.Reshape(y, tensor.Shape{batch, length, heads, headDim})) // [B, S, H, D]
		return must(gorgonia.Transpose(y, 0, 2, 1, 3))                             // [B, H, S, D]
	}
	q, k, v := project(), project(), project()
	if useRoPE {
		positions := make([]int, length)
		for i := range positions {
			positions[i] = i
		}
		q, k = must(rope.Apply(q, positions)), must(rope.Apply(k, positions))
	}
	scores := must(gorgonia.BatchedMatMul(q, must(gorgonia.Transpose(k, 0, 1, 3, 2)))) // [B, H, S, S]
	scores = must(gorgonia.Mul(scores, gorgonia.NewConstant(1/math.Sqrt(headDim))))
	y := must(gorgonia.BatchedMatMul(must(gorgonia.SoftMax(scores)), v))                           // [B, H, S, D]
	y = must(gorgonia.Reshape(must(gorgonia.Transpose(y, 0, 2, 1, 3)), tensor.Shape{rows, width})) // [B*S, H*D]
	return must(gorgonia.Mul(y, weight(width, vocab)))
}

func train(name string, useRoPE bool) {
	g, random := gorgonia.NewGraph(), rand.New(rand.NewPCG(1, 2))
	// The node reads data on every run. Gorgonia would merge inputs of the same name.
	input := func(name string, data []float64, shape ...int) *gorgonia.Node {
		return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)), gorgonia.WithName(name))
	}
	var weights gorgonia.Nodes
	weight := func(in, out int) *gorgonia.Node {
		data := make([]float64, in*out)
		for i := range data {
			data[i] = random.NormFloat64() / math.Sqrt(float64(in))
		}
		weights = append(weights, input(fmt.Sprint("w", len(weights)), data, in, out))
		return weights[len(weights)-1]
	}

	// Both are one-hot. The first tokens of a sequence have no target.
	tokens, targets := make([]float64, rows*vocab), make([]float64, rows*vocab)
	newBatch := func() {
		clear(tokens)
		clear(targets)
		for row := range rows {
			token := random.IntN(vocab)
			tokens[row*vocab+token] = 1
			if row%length+distance < length {
				targets[(row+distance)*vocab+token] = 1
			}
		}
	}

	// The loss is the mean cross-entropy of the targets.
	logProbs := must(gorgonia.LogSoftMax(block(input("tokens", tokens, rows, vocab), weight, useRoPE)))
	total := must(gorgonia.Sum(must(gorgonia.HadamardProd(logProbs, input("targets", targets, rows, vocab)))))
	loss := must(gorgonia.Div(total, gorgonia.NewConstant(-float64(batch*(length-distance)))))

	newBatch()
	check(gradcheck.Check(loss, weights))
	_, err := gorgonia.Grad(loss, weights...)
	check(err)
	vm, err := machine.New(g) // in place of gorgonia.NewTapeMachine
	check(err)
	solver := gorgonia.NewAdamSolver(gorgonia.WithLearnRate(0.02))
	for range steps {
		newBatch()
		check(vm.RunAll())
		check(solver.Step(gorgonia.NodesToValueGrads(weights)))
	}
	fmt.Printf("%s: the gradients are right, and the loss ends at %.1f (guessing gives %.1f)\n", name, loss.Value().Data(), math.Log(vocab))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
