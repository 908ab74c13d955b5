package parallel

import (
	"runtime"
	"syscall"
)

// yield lets other goroutines run, and other threads: Linux queues a thread that
// wakes, such as the TapeMachine's, behind one that polls.
func yield() {
	runtime.Gosched()
	_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
}
