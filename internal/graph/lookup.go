package graph

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// KernelOf returns the kernel of n if [Apply] made that node, and otherwise nil.
func KernelOf[T dense.Float](n *gorgonia.Node) Kernel[T] {
	if o, ok := n.Op().(*op); ok {
		if c, ok := o.derivative.(*call[T]); ok {
			return c.kernel
		}
	}
	return nil
}
