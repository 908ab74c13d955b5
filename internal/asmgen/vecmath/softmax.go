package main

import "github.com/gorgonia-rope/rope/internal/asmgen/lanes"

var softmaxKernels = []lanes.Kernel{
	rowKernel("expRows", sumFold, func(k *lanes.Builder, r row) lanes.Vec {
		return r.store(k, expOrZero(k, k.Sub(k.Load(r.a), r.value)))
	}),
	rowKernel("scaleRows", nil, func(k *lanes.Builder, r row) lanes.Vec {
		return r.store(k, k.Mul(k.Load(r.a), r.value))
	}),
	rowKernel("shiftExpRows", sumFold, func(k *lanes.Builder, r row) lanes.Vec {
		return expOrZero(k, r.store(k, k.Sub(k.Load(r.a), r.value)))
	}),
	rowKernel("shiftRows", nil, func(k *lanes.Builder, r row) lanes.Vec {
		return r.store(k, k.Sub(k.Load(r.a), r.value))
	}),
	rowKernel("dotRows", sumFold, func(k *lanes.Builder, r row) lanes.Vec {
		return k.Mul(k.Load(r.a), k.Load(r.b))
	}),
	rowKernel("softmaxGradRows", nil, func(k *lanes.Builder, r row) lanes.Vec {
		return r.store(k, k.Mul(k.Sub(k.Load(r.a), r.value), k.Load(r.b)))
	}),
	rowKernel("logSoftmaxGradRows", nil, func(k *lanes.Builder, r row) lanes.Vec {
		return r.store(k, k.NegMulAdd(expOrZero(k, k.Load(r.b)), r.value, k.Load(r.a)))
	}),
}
