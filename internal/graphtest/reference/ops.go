package reference

import (
	"math"
	"slices"
)

// Map applies f to each element. slope gives the derivative at x, where y is f(x).
func (x *Tensor) Map(f func(x float64) float64, slope func(x, y float64) float64) *Tensor {
	return x.tape.record(x.Shape, func(y *Tensor) {
		for i, v := range x.Data {
			y.Data[i] = f(v)
		}
	}, func(y *Tensor) {
		for i, v := range x.Data {
			x.addGrad(i, y.Grad[i]*slope(v, y.Data[i]))
		}
	})
}

// zip applies f to each pair of elements, after Broadcast. slopes gives its two derivatives.
func zip(a, b *Tensor, f func(a, b float64) float64, slopes func(a, b float64) (float64, float64)) *Tensor {
	a, b = Broadcast(a, b)
	return a.tape.record(a.Shape, func(y *Tensor) {
		for i := range y.Data {
			y.Data[i] = f(a.Data[i], b.Data[i])
		}
	}, func(y *Tensor) {
		for i, dy := range y.Grad {
			da, db := slopes(a.Data[i], b.Data[i])
			a.addGrad(i, dy*da)
			b.addGrad(i, dy*db)
		}
	})
}

// Add returns a + b. It broadcasts, as do the other functions of two tensors.
func Add(a, b *Tensor) *Tensor {
	return zip(a, b, func(a, b float64) float64 { return a + b }, func(_, _ float64) (float64, float64) { return 1, 1 })
}

// Sub returns a - b.
func Sub(a, b *Tensor) *Tensor {
	return zip(a, b, func(a, b float64) float64 { return a - b }, func(_, _ float64) (float64, float64) { return 1, -1 })
}

// Mul returns a · b, element by element.
func Mul(a, b *Tensor) *Tensor {
	return zip(a, b, func(a, b float64) float64 { return a * b }, func(a, b float64) (float64, float64) { return b, a })
}

// Div returns a / b.
func Div(a, b *Tensor) *Tensor {
	return zip(a, b, func(a, b float64) float64 { return a / b }, func(a, b float64) (float64, float64) { return 1 / b, -a / (b * b) })
}

// Pow returns a to the power of b.
func Pow(a, b *Tensor) *Tensor {
	return zip(a, b, math.Pow, func(a, b float64) (float64, float64) { return b * math.Pow(a, b-1), math.Pow(a, b) * math.Log(a) })
}

// Scale multiplies by a number.
func (x *Tensor) Scale(c float64) *Tensor {
	return x.Map(func(x float64) float64 { return c * x }, func(_, _ float64) float64 { return c })
}

// Exp returns e to the power of each element.
func (x *Tensor) Exp() *Tensor { return x.Map(math.Exp, func(_, y float64) float64 { return y }) }

// Log returns natural logarithms.
func (x *Tensor) Log() *Tensor { return x.Map(math.Log, func(x, _ float64) float64 { return 1 / x }) }

// Sigmoid returns 1 / (1 + exp(-x)).
func (x *Tensor) Sigmoid() *Tensor {
	return x.Map(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, func(_, y float64) float64 { return y * (1 - y) })
}

// Constant returns an input that holds f of each pair of the elements that a and b have
// now. It is for step functions, whose results must not jump when Tape.Run adds noise.
func Constant(a, b *Tensor, f func(a, b float64) float64) *Tensor {
	a, b = Broadcast(a, b)
	data := make([]float64, len(a.Data))
	for i := range data {
		data[i] = f(a.Data[i], b.Data[i])
	}
	return a.tape.Input(data, a.Shape...)
}

// offsets returns, for each element of the shape to, the offset of an element of
// the shape from. move turns the coordinates of the first into those of the second.
func offsets(to, from []int, move func(at []int) []int) []int {
	result, at := make([]int, Size(to)), make([]int, len(to))
	for i := range result {
		for axis, rest := len(to)-1, i; axis >= 0; axis-- {
			at[axis], rest = rest%to[axis], rest/to[axis]
		}
		for axis, c := range move(at) {
			result[i] = result[i]*from[axis] + c
		}
	}
	return result
}

// gather returns a tensor y with y[c] = x[move(c)], for all coordinates c.
func (x *Tensor) gather(shape []int, move func(at []int) []int) *Tensor {
	sources := offsets(shape, x.Shape, move)
	y := x.tape.record(shape, func(y *Tensor) {
		for i, source := range sources {
			y.Data[i] = x.Data[source]
		}
	}, func(y *Tensor) {
		for i, source := range sources {
			x.addGrad(source, y.Grad[i])
		}
	})
	y.copied = true
	return y
}

// scatter returns a tensor y that sums x[c] into y[move(c)], for all coordinates c.
func (x *Tensor) scatter(shape []int, move func(at []int) []int) *Tensor {
	targets := offsets(x.Shape, shape, move)
	return x.tape.record(shape, func(y *Tensor) {
		terms := make([][]float64, len(y.Data))
		for i, target := range targets {
			terms[target] = append(terms[target], x.Data[i])
		}
		ones := slices.Repeat([]float64{1}, len(x.Data))
		for i := range terms {
			y.Data[i] = Dot(terms[i], ones) // which stays exact for long sums
		}
	}, func(y *Tensor) {
		for i, target := range targets {
			x.addGrad(i, y.Grad[target])
		}
	})
}

// within returns a function that sets to 0 the coordinates of the axes that have length 1 in shape.
func within(shape []int) func(at []int) []int {
	return func(at []int) []int {
		for axis, length := range shape {
			at[axis] %= length
		}
		return at[:len(shape)]
	}
}

// Broadcast repeats a and b along their axes of length 1, until they have one
// shape. They have the same rank, or one is a scalar.
func Broadcast(a, b *Tensor) (*Tensor, *Tensor) {
	shape := slices.Clone(a.Shape)
	if len(shape) == 0 {
		shape = slices.Clone(b.Shape)
	}
	for axis, length := range b.Shape {
		shape[axis] = max(shape[axis], length)
	}
	repeat := func(x *Tensor) *Tensor {
		if slices.Equal(x.Shape, shape) {
			return x
		}
		return x.gather(shape, within(x.Shape))
	}
	return repeat(a), repeat(b)
}

// Reshape gives the elements another shape.
func (x *Tensor) Reshape(shape ...int) *Tensor {
	y := x.Scale(1)
	y.Shape = slices.Clone(shape)
	return y
}

// Transpose permutes the axes: axis i of the result is axis axes[i] of x.
func (x *Tensor) Transpose(axes ...int) *Tensor {
	shape, from := make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		shape[i] = x.Shape[axis]
	}
	return x.gather(shape, func(at []int) []int {
		for i, axis := range axes {
			from[axis] = at[i]
		}
		return from
	})
}

// Take picks entries of one axis.
func (x *Tensor) Take(axis int, indices []int) *Tensor {
	return x.gather(WithLength(x.Shape, axis, len(indices)), func(at []int) []int {
		at[axis] = indices[at[axis]]
		return at
	})
}

// Slice picks the entries of one axis from start up to end, step apart.
func (x *Tensor) Slice(axis, start, end, step int) *Tensor {
	var indices []int
	for i := start; i < end; i += step {
		indices = append(indices, i)
	}
	return x.Take(axis, indices)
}

// Concat joins tensors along an axis.
func Concat(axis int, parts ...*Tensor) *Tensor {
	total := 0
	for _, part := range parts {
		total += part.Shape[axis]
	}
	joined, start := parts[0].tape.Scalar(0), 0
	for _, part := range parts {
		joined = Add(joined, part.scatter(WithLength(part.Shape, axis, total), func(at []int) []int {
			at[axis] += start
			return at
		}))
		start += part.Shape[axis]
	}
	return joined
}

// WithLength returns a copy of a shape in which one axis has another length.
func WithLength(shape []int, axis, length int) []int {
	shape = slices.Clone(shape)
	shape[axis] = length
	return shape
}

// Sum adds along axes. Like Mean and Max, it keeps those axes, with length 1.
func (x *Tensor) Sum(axes ...int) *Tensor {
	shape := x.Shape
	for _, axis := range axes {
		shape = WithLength(shape, axis, 1)
	}
	return x.scatter(shape, within(shape))
}

// Mean averages along axes.
func (x *Tensor) Mean(axes ...int) *Tensor {
	sum := x.Sum(axes...)
	return sum.Scale(float64(len(sum.Data)) / float64(len(x.Data)))
}

// Max returns the largest elements along axes. As in Gorgonia, each element that
// equals the largest gets the whole gradient.
func (x *Tensor) Max(axes ...int) *Tensor {
	shape, now := x.Sum(axes...).Shape, slices.Clone(x.Data)
	targets, chosen := offsets(x.Shape, shape, within(shape)), slices.Repeat([]int{-1}, Size(shape))
	for i, target := range targets {
		if chosen[target] < 0 || now[i] > now[chosen[target]] {
			chosen[target] = i
		}
	}
	return x.tape.record(shape, func(y *Tensor) {
		for target, i := range chosen {
			y.Data[target] = x.Data[i]
		}
	}, func(y *Tensor) {
		for i, target := range targets {
			if now[i] == now[chosen[target]] {
				x.addGrad(i, y.Grad[target])
			}
		}
	})
}

// MatMul multiplies the matrices of a, [..., M, K], by those of b, [..., K, N].
func MatMul(a, b *Tensor) *Tensor {
	last := len(a.Shape) - 1
	m, k, n := a.Shape[last-1], a.Shape[last], b.Shape[last]
	eachTerm := func(f func(inY, inA, inB int)) {
		for row := range len(a.Data) / k {
			for p := range k {
				for column := range n {
					f(row*n+column, row*k+p, (row/m*k+p)*n+column)
				}
			}
		}
	}
	return a.tape.record(WithLength(a.Shape, last, n), func(y *Tensor) {
		eachTerm(func(inY, inA, inB int) { y.Data[inY] += a.Data[inA] * b.Data[inB] })
	}, func(y *Tensor) {
		eachTerm(func(inY, inA, inB int) {
			a.addGrad(inA, y.Grad[inY]*b.Data[inB])
			b.addGrad(inB, y.Grad[inY]*a.Data[inA])
		})
	})
}
