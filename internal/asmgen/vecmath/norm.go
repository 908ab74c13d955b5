package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

const (
	normSignature     = "(dst, x, gain, bias []T, rows int, width, eps float64)"
	normGradSignature = "(dx, dgain, dbias, dy, x, gain []T, rows, add int, width, eps float64)"
)

var normKernels = []lanes.Kernel{
	kernel("sumSquares", "(x []T) float64", sumSquares),
	kernel("rmsNorm", normSignature, norm{}.forward),
	kernel("layerNorm", normSignature, norm{layer: true}.forward),
	kernel("rmsNormGrad", normGradSignature, norm{}.backward),
	kernel("layerNormGrad", normGradSignature, norm{layer: true}.backward),
}

func sumSquares(k *lanes.Builder) {
	x, total := k.Slice("x"), k.Total()
	k.Elements(func() { total.AddSquares(k.Load(x)) }, x)
	total.Sum().Return()
}

// A norm makes several passes along each row, which is as long as the gain. Only
// the last pass moves the slices on to the next row. The others move copies.
type norm struct{ layer bool }

// moments returns the scale of the row that x is at, and a function that loads
// its elements, with their mean subtracted for a layer norm.
func (n norm) moments(k *lanes.Builder, x lanes.Slice) (scale lanes.Vec, load func(lanes.Slice) lanes.Vec) {
	mean := func(add func(lanes.Total, lanes.Vec)) lanes.Scalar {
		gain, x, total := k.Slice("gain"), k.Copy(x), k.Total()
		k.Elements(func() { add(total, load(x)) }, gain, x)
		return total.Sum().Div(k.Scalar("width"))
	}
	load = k.Load
	if n.layer {
		// The mean is subtracted in two parts, in case it is far larger than the deviation.
		center := mean(lanes.Total.Add)
		high := center.Round()
		low := center.Sub(k.Widen(high)).Round()
		load = func(x lanes.Slice) lanes.Vec { return k.Sub(k.Sub(k.Load(x), high), low) }
	}
	root := mean(lanes.Total.AddSquares).Add(k.Scalar("eps")).Sqrt()
	return k.Widen(k.Const(1)).Div(root).Round(), load
}

func (n norm) forward(k *lanes.Builder) {
	dst, x := k.Slice("dst"), k.Slice("x")
	k.Repeat(k.Word("rows"), 1, func() {
		scale, load := n.moments(k, x)
		gain, bias := k.Slice("gain"), k.Slice("bias")
		k.Elements(func() {
			if normalized := k.Mul(load(x), scale); n.layer {
				k.Store(dst, k.MulAdd(normalized, k.Load(gain), k.Load(bias)))
			} else {
				k.Store(dst, k.Mul(normalized, k.Load(gain)))
			}
		}, gain, bias, dst, x)
	})
}

func (n norm) backward(k *lanes.Builder) {
	dx, dy, x := k.Slice("dx"), k.Slice("dy"), k.Slice("x")
	k.Repeat(k.Word("rows"), 1, func() {
		scale, load := n.moments(k, x)
		normalized := func(x lanes.Slice) lanes.Vec { return k.Mul(load(x), scale) }
		along, mean := n.weightGradients(k, k.Copy(dy), k.Copy(x), normalized)
		for add := range 2 {
			k.When(k.Word("add"), add, func() {
				gain := k.Slice("gain")
				k.Elements(func() {
					d := k.NegMulAdd(normalized(x), along, k.Mul(k.Load(dy), k.Load(gain)))
					if n.layer {
						d = k.Sub(d, mean)
					}
					if d = k.Mul(d, scale); add == 1 {
						d = k.Add(d, k.Load(dx))
					}
					k.Store(dx, d)
				}, gain, dx, dy, x)
			})
		}
	})
}

// weightGradients adds a row's terms to dgain and dbias. It returns the means
// of dy·gain·normalized and, for a layer norm, of dy·gain.
func (n norm) weightGradients(k *lanes.Builder, dy, x lanes.Slice, normalized func(lanes.Slice) lanes.Vec) (along, mean lanes.Vec) {
	gain, dgain, dbias := k.Slice("gain"), k.Slice("dgain"), k.Slice("dbias")
	if along = k.Var(k.Const(0)); n.layer {
		mean = k.Var(k.Const(0))
	}
	k.Elements(func() {
		term := k.Mul(normalized(x), k.Load(dy))
		k.Store(dgain, k.Add(k.Load(dgain), term))
		k.Set(along, k.MulAdd(term, k.Load(gain), along))
		if n.layer {
			k.Store(dbias, k.Add(k.Load(dbias), k.Load(dy)))
			k.Set(mean, k.MulAdd(k.Load(dy), k.Load(gain), mean))
		}
	}, gain, dgain, dbias, dy, x)
	each := k.Widen(k.Const(1)).Div(k.Scalar("width")).Round()
	if along = k.Mul(k.Reduce(along, k.Add), each); n.layer {
		mean = k.Mul(k.Reduce(mean, k.Add), each)
	}
	return along, mean
}
