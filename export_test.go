package rope

// WithGenericKernels returns r on the plain Go kernels, for benchmarks.
func (r *Rotator[T]) WithGenericKernels() *Rotator[T] {
	return &Rotator[T]{r.plan, &engine[T]{kernels: genericKernels[T]()}}
}
