package program

import (
	"os"
	"syscall"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// preferHugePages asks for them for a large block, whose columns would otherwise
// take more pages to cross than the CPU can keep track of.
func preferHugePages(block []byte) {
	const large = 4 << 20
	if len(block) >= large {
		_ = syscall.Madvise(block[-dense.Address(block)%uintptr(os.Getpagesize()):], syscall.MADV_HUGEPAGE) // only advice
	}
}
