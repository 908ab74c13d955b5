package parallel

import (
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// pollTime is about how long a helper polls for another job before it exits.
	pollTime = 100 * time.Microsecond
	// pollsPerYield is the number of polls between two calls to yield. They take a few
	// microseconds.
	pollsPerYield = 1 << 14
	// maxPolls is pollTime as a count. A helper cannot use the clock, which does not
	// advance if the helper was started in a testing/synctest bubble.
	maxPolls = 16 * pollsPerYield
	// maxJobs is the number of jobs after which a helper exits even if more are coming.
	// A synctest bubble cannot end until the goroutines that were started in it have.
	maxJobs = 1 << 14
)

// A helper is a mailbox and the goroutine, if any, that polls it. The mailbox
// holds nil if there is no goroutine. Otherwise it holds the marker idle, the marker
// busy, or a job that the goroutine has not taken yet.
type helper struct {
	mailbox atomic.Pointer[job]
	serve   func() // bound once, since a go statement with arguments allocates
	_       [cacheLine - 16]byte
}

var (
	helpers    [maxWorkers - 1]helper
	idle, busy = new(job), new(job) // markers

	epoch = time.Now()
	// lastMissed is when a short job last found that a helper was not running.
	lastMissed atomic.Int64
)

func init() {
	for i := range helpers {
		helpers[i].serve = func() { helpers[i].poll(i + 1) }
	}
}

// offer puts j in the mailboxes of idle helpers, and starts more helpers if that is
// worthwhile. Bit i of the result is set if helper i was offered the job.
func offer(j *job, cost time.Duration) (offered uint64) {
	var missing uint64
	for i := range j.workers - 1 {
		if h := &helpers[i]; h.mailbox.CompareAndSwap(idle, j) {
			offered |= 1 << i
		} else if h.mailbox.Load() == nil {
			missing |= 1 << i
		}
	}
	if missing == 0 || !worthStarting(cost) {
		return offered
	}
	for ; missing != 0; missing &= missing - 1 {
		if i := bits.TrailingZeros64(missing); helpers[i].mailbox.CompareAndSwap(nil, j) {
			offered |= 1 << i
			go helpers[i].serve()
		}
	}
	// Go's scheduler reserves the newest goroutine for the current thread, and other
	// threads wait before they steal it. Start an empty goroutine last, so that no helper
	// is held back in that way.
	go func() {}()
	return offered
}

// worthStarting reports whether to start helpers for a job: if it is long, or if it
// closely follows another short one.
func worthStarting(cost time.Duration) bool {
	if cost >= wakeCost {
		return true
	}
	now := time.Since(epoch)
	return now-time.Duration(lastMissed.Swap(int64(now))) < pollTime
}

// withdraw removes j from the mailboxes of helpers that have not taken it, and waits for
// those that have.
func withdraw(j *job, offered uint64) {
	var taken int32
	for ; offered != 0; offered &= offered - 1 {
		mailbox := &helpers[bits.TrailingZeros64(offered)].mailbox
		if mailbox.Load() != j || !mailbox.CompareAndSwap(j, idle) {
			taken++
		}
	}
	for polls := 1; j.finished.Load() < taken; polls++ {
		if polls%pollsPerYield == 0 {
			yield()
		}
	}
}

// poll serves jobs until none has come for a while.
func (h *helper) poll(worker int) {
	for polls, served := 1, 0; ; polls++ {
		if j := h.mailbox.Load(); j != idle && h.mailbox.CompareAndSwap(j, busy) {
			j.help(worker)
			if served++; served == maxJobs {
				h.mailbox.Store(nil)
				j.finished.Add(1)
				return
			}
			h.mailbox.Store(idle)
			j.finished.Add(1)
			polls = 0
		} else if polls%pollsPerYield == 0 {
			if polls >= maxPolls && h.mailbox.CompareAndSwap(idle, nil) {
				return
			}
			yield()
		}
	}
}

// help calls work on a helper's goroutine. It hands a panic to the caller of Do, since
// a panic here would end the process.
func (j *job) help(worker int) {
	defer func() {
		if p := recover(); p != nil {
			kept := p
			j.panicked.Store(&kept)
		}
	}()
	j.work(worker)
}
