package rope

// WithGenericKernels returns r on the plain Go kernels, for benchmarks.
func (r *Rotator[T]) WithGenericKernels() *Rotator[T] {
	generic := genericKernels()
	if r.kernels == &best.f32 {
		return &Rotator[T]{r.plan, &generic.f32}
	}
	return &Rotator[T]{r.plan, &generic.f64}
}
