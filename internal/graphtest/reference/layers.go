package reference

import "math"

// SoftMax normalizes along an axis. The elements must be too small to overflow Exp.
func (x *Tensor) SoftMax(axis int) *Tensor {
	e := x.Exp()
	return Div(e, e.Sum(axis))
}

// LogSoftMax returns the logarithms of SoftMax.
func (x *Tensor) LogSoftMax(axis int) *Tensor { return Sub(x, x.Exp().Sum(axis).Log()) }

// GELU returns x·Φ(x), where Φ is the standard normal distribution.
func (x *Tensor) GELU() *Tensor {
	erf := x.Scale(1/math.Sqrt2).Map(math.Erf, func(x, _ float64) float64 { return 2 / math.SqrtPi * math.Exp(-x*x) })
	return Mul(x.Scale(0.5), Add(erf, x.tape.Scalar(1)))
}

// RMSNorm divides the rows of a matrix by √(their mean square + eps), and multiplies them by gain.
func (x *Tensor) RMSNorm(gain *Tensor, eps float64) *Tensor {
	factor := Pow(Add(Mul(x, x).Mean(1), x.tape.Scalar(eps)), x.tape.Scalar(-0.5))
	return Mul(Mul(x, factor), gain.Reshape(1, x.Shape[1]))
}

// CrossEntropy returns the mean, over the rows of a matrix of logits, of
// -LogSoftMax at the row's label.
func (x *Tensor) CrossEntropy(labels []int) *Tensor {
	picked := x.LogSoftMax(1).gather([]int{len(labels)}, func(at []int) []int { return []int{at[0], labels[at[0]]} })
	return picked.Mean(0).Scale(-1).Reshape()
}

// Rotate applies RoPE, with base 10000, to adjacent pairs of the channels of [B, S, D].
func (x *Tensor) Rotate(positions []int) *Tensor {
	width := x.Shape[2]
	partners := make([]int, width)
	var cos, sin []float64
	for _, position := range positions {
		for c := range width {
			angle := float64(position) * math.Pow(10000, -float64(c-c%2)/float64(width))
			partners[c] = c ^ 1
			cos, sin = append(cos, math.Cos(angle)), append(sin, float64(2*(c%2)-1)*math.Sin(angle))
		}
	}
	table := func(data []float64) *Tensor { return x.tape.Input(data, 1, len(positions), width) }
	return Add(Mul(x, table(cos)), Mul(x.Take(2, partners), table(sin)))
}

// CausalAttention is one head's attention with RoPE, for q, k and v of [B, S, D].
func CausalAttention(q, k, v *Tensor, positions []int) *Tensor {
	length := len(positions)
	visible := make([]float64, length*length)
	for i := range visible {
		if i%length <= i/length {
			visible[i] = 1
		}
	}
	scores := MatMul(q.Rotate(positions), k.Rotate(positions).Transpose(0, 2, 1)).Scale(1 / math.Sqrt(float64(q.Shape[2])))
	weights := Mul(scores.Exp(), q.tape.Input(visible, 1, length, length))
	return MatMul(Div(weights, weights.Sum(2)), v)
}
