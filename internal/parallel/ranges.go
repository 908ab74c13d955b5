package parallel

import (
	"time"

	"github.com/gorgonia-rope/rope/internal/pool"
)

// A Range is the indices from From up to, but not including, To. It is range
// number Index of its job.
type Range struct{ Index, From, To int }

// A RangeTask is a job over indices, whose ranges are independent.
type RangeTask interface {
	RunRange(Range)
}

// Ranges returns how many ranges of the given size cover n indices.
func Ranges(n, size int) int { return (n + size - 1) / size }

// DoRanges cuts the indices from 0 to n-1 into ranges of the given size, of which
// the last may be shorter, and runs each as [Do] runs an item. The ranges do not
// depend on the number of threads. So a task that keeps a partial sum for each
// range, and adds those in order, gets the same bits on any number of threads.
func DoRanges(task RangeTask, n, size int, cost time.Duration) {
	if n <= size {
		if n > 0 {
			task.RunRange(Range{0, 0, n})
		}
		return
	}
	r := rangeJobs.Get()
	*r = rangeJob{task, n, size}
	Do(r, Ranges(n, size), cost)
	r.task = nil
	rangeJobs.Put(r)
}

// A rangeJob is a RangeTask as a Task.
type rangeJob struct {
	task    RangeTask
	n, size int
}

var rangeJobs pool.Of[rangeJob]

func (r *rangeJob) Run(item int) {
	r.task.RunRange(Range{item, item * r.size, min(r.n, (item+1)*r.size)})
}
