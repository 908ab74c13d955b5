package program

import (
	"os"
	"strings"
	"syscall"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// preferHugePages asks the kernel for huge pages for a large block. Reading a column
// of a large matrix would otherwise cross more pages than the CPU's TLB holds.
func preferHugePages(block []byte) {
	const large = 4 << 20
	if len(block) >= large && !disablesHugePages(os.Getenv("GODEBUG")) {
		_ = syscall.Madvise(block[-elem.Address(block)%uintptr(os.Getpagesize()):], syscall.MADV_HUGEPAGE) // only advice
	}
}

// disablesHugePages reports whether a value of GODEBUG keeps huge pages out of Go's
// heap. As in the runtime, the last setting counts.
func disablesHugePages(godebug string) (disabled bool) {
	for setting := range strings.SplitSeq(godebug, ",") {
		if value, ok := strings.CutPrefix(setting, "disablethp="); ok {
			disabled = value != "0"
		}
	}
	return disabled
}
