package parallel

import (
	"runtime"
	"syscall"
)

// yield lets other goroutines and other threads run. Without the system call, Linux would
// make a thread that has just woken, such as the TapeMachine's, wait behind one that is
// polling.
func yield() {
	runtime.Gosched()
	_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
}
