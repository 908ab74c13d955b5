package rope

// WithGenericKernels returns r on the plain Go kernels, for benchmarks.
func (r *Rotator[T]) WithGenericKernels() *Rotator[T] {
	generic := genericKernels()
	same := map[*kernels]*kernels{&best.f32: &generic.f32, &best.f64: &generic.f64, &best.f16: &generic.f16, &best.bf16: &generic.bf16}
	return &Rotator[T]{r.plan, same[r.kernels]}
}
