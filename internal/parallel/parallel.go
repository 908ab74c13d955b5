// Package parallel spreads jobs as short as a few microseconds over threads.
//
// [Do] runs a list of items, and [DoRanges] cuts a range of indices into items.
//
// Waking a thread takes longer than such a job. So a helper goroutine that has
// finished one job polls briefly for the next, and only then exits. The caller works
// on its own job, and never waits for a helper to start. If no helper is free, the
// whole job runs on the caller's goroutine.
package parallel

import (
	"sync/atomic"
	"time"

	"github.com/gorgonia-rope/rope/internal/pool"
)

const (
	maxWorkers = 64

	// minShare is the least work that is worth handing to a helper that is polling.
	minShare = 2 * time.Microsecond
	// wakeCost is the least work in a single job that justifies starting a helper.
	wakeCost = 30 * time.Microsecond
	// cacheLine is the padding between threads' counters. Some CPUs fetch lines of 64
	// bytes in pairs.
	cacheLine = 128
)

// A Task is a job made of independent items.
type Task interface {
	Run(item int)
}

// Func adapts a function to a Task.
type Func func(item int)

// Run calls f.
func (f Func) Run(item int) { f(item) }

// callers counts the goroutines that are inside Do with a job worth sharing.
var callers atomic.Int32

// Do runs items 0 to items-1 of task, each once, on at most [Threads] threads,
// and returns when all have finished. The cost is a rough estimate of the
// whole job's time on one thread. Do allocates nothing once warm, and may be
// called from many goroutines and from within a task. A panic in the task
// reaches the caller after every thread has left the job.
func Do(task Task, items int, cost time.Duration) {
	workers := min(items, int(min(cost/minShare, maxWorkers)))
	if workers > 1 {
		others := int(callers.Add(1)) - 1
		defer callers.Add(-1)
		workers = min(workers, Threads()-others)
	}
	if workers <= 1 {
		for item := range items {
			task.Run(item)
		}
		return
	}

	j := jobs.Get()
	j.divide(task, items, workers)
	defer j.finish(offer(j, cost))
	j.work(0)
}

// finish waits for the helpers. If one of them panicked, it panics with the same value.
func (j *job) finish(offered uint64) {
	withdraw(j, offered)
	if p := j.panicked.Load(); p != nil {
		panic(*p)
	}
	j.task = nil
	jobs.Put(j)
}

var jobs pool.Of[job]

// A job gives each worker a fixed share of the items, so that a repeated job
// finds its data in the same core's cache.
type job struct {
	task     Task
	workers  int
	finished atomic.Int32 // helpers that have left the job
	panicked atomic.Pointer[any]
	_        [cacheLine - 40]byte
	shares   [maxWorkers]share
}

// A share is one worker's items, from next up to end. Other workers take from it once
// they have finished their own.
type share struct {
	next atomic.Int64
	end  int64
	_    [cacheLine - 16]byte
}

func (j *job) divide(task Task, items, workers int) {
	j.task, j.workers = task, workers
	j.finished.Store(0)
	for w := range workers {
		j.shares[w].next.Store(int64(items) * int64(w) / int64(workers))
		j.shares[w].end = int64(items) * int64(w+1) / int64(workers)
	}
}

// work runs the worker's own share, and then what is left of the others.
func (j *job) work(worker int) {
	for i := range j.workers {
		s := &j.shares[(worker+i)%j.workers]
		for s.next.Load() < s.end {
			if item := s.next.Add(1) - 1; item < s.end {
				j.task.Run(int(item))
			}
		}
	}
}
