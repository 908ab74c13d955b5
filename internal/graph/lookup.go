package graph

import (
	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// KernelOf returns the kernel of n if [Apply] made that node, and otherwise nil.
func KernelOf[T elem.Float](n *gorgonia.Node) Kernel[T] {
	if o, ok := n.Op().(*op); ok {
		if c, ok := o.derivative.(*call[T]); ok {
			return c.kernel
		}
	}
	return nil
}
