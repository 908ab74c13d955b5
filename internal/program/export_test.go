package program

import "testing"

// RecomputeAlways makes programs recompute every step that allows it, however little that saves.
func RecomputeAlways(t *testing.T) {
	saving, size := minKernelSaving, minElementwiseBytes
	minKernelSaving, minElementwiseBytes = 0, 0
	t.Cleanup(func() { minKernelSaving, minElementwiseBytes = saving, size })
}

// Loops returns the number of steps that are not kernels of this module.
func (p *Program) Loops() (n int) {
	for _, st := range p.steps {
		if st.kernel == nil {
			n++
		}
	}
	return n
}

// Bytes returns the size of the scratch, and of the values that outlast a run.
func (p *Program) Bytes() (scratch, kept int) {
	return p.sizes[scratchRegion], p.sizes[ownRegion] + p.sizes[gradientRegion]
}
