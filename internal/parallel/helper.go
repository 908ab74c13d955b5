package parallel

import (
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// linger is about how long a helper polls for another job before it exits.
	linger = 100 * time.Microsecond
	// pollsPerYield spaces the calls to the scheduler some microseconds apart.
	pollsPerYield = 1 << 14
	// lingerPolls stands for linger, because the clock stands still for a helper
	// that was started in a testing/synctest bubble.
	lingerPolls = 16 * pollsPerYield
	// maxJobs ends a helper even if callers keep it busy, since such a bubble
	// waits for it.
	maxJobs = 1 << 14
)

// A helper is a mailbox and the goroutine, if any, that polls it. The mailbox
// holds nil when there is no goroutine, one of the markers, or a job on offer.
type helper struct {
	mailbox atomic.Pointer[job]
	serve   func() // bound once, since a go statement with arguments allocates
	_       [cacheLine - 16]byte
}

var (
	helpers    [maxWorkers - 1]helper
	idle, busy = new(job), new(job) // markers

	epoch = time.Now()
	// lastUnaided is when a short job last found a helper missing.
	lastUnaided atomic.Int64
)

func init() {
	for i := range helpers {
		helpers[i].serve = func() { helpers[i].poll(i + 1) }
	}
}

// offer puts j in the mailboxes of free helpers, and returns a bit for each.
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
	// The scheduler keeps the newest goroutine for this thread, and other
	// threads sleep before they take it. Let that one not be a helper.
	go func() {}()
	return offered
}

// worthStarting reports whether a job is long, or one of a run of short ones.
func worthStarting(cost time.Duration) bool {
	if cost >= wakeCost {
		return true
	}
	now := time.Since(epoch)
	return now-time.Duration(lastUnaided.Swap(int64(now))) < linger
}

// withdraw takes back the offers that nobody took, and waits for the rest.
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
			if polls >= lingerPolls && h.mailbox.CompareAndSwap(idle, nil) {
				return
			}
			yield()
		}
	}
}

// help is work on a helper, where a panic would end the process.
func (j *job) help(worker int) {
	defer func() {
		if p := recover(); p != nil {
			kept := p
			j.panicked.Store(&kept)
		}
	}()
	j.work(worker)
}
