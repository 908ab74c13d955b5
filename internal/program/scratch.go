package program

import (
	"slices"
	"sync"
	"weak"

	"github.com/gorgonia-rope/rope/internal/pool"
)

// An arena is the memory of the scratch region, which serves one run at a time. Only
// the program that allocated it holds a strong pointer to it. So it is freed with that
// program, which is the largest of those that share it.
type arena struct {
	bytes []byte
	self  weak.Pointer[arena]
}

// idle lists the arenas that no run is using.
var idle struct {
	sync.Mutex
	arenas []weak.Pointer[arena]
}

// borrow returns an arena that is large enough for p.
func (p *Program) borrow() *arena {
	if a := takeIdle(p.sizes[scratchRegion]); a != nil {
		return a
	}
	p.arena = &arena{bytes: alignedBytes(p.sizes[scratchRegion])}
	p.arena.self = weak.Make(p.arena)
	return p.arena
}

// takeIdle returns an idle arena of at least the given size. If there is none, it
// frees the idle ones, because the caller will allocate one that is large enough for all.
func takeIdle(size int) *arena {
	idle.Lock()
	defer idle.Unlock()
	for i, pointer := range slices.Backward(idle.arenas) {
		if a := pointer.Value(); a != nil && len(a.bytes) >= size {
			idle.arenas = slices.Delete(idle.arenas, i, i+1)
			return a
		}
	}
	for _, pointer := range idle.arenas {
		if a := pointer.Value(); a != nil {
			a.bytes = nil
		}
	}
	idle.arenas = idle.arenas[:0]
	return nil
}

func (a *arena) giveBack() {
	idle.Lock()
	defer idle.Unlock()
	idle.arenas = append(idle.arenas, a.self)
}

// alignedBytes allocates the memory of a region.
func alignedBytes(size int) []byte {
	bytes := make([]byte, size+pool.CacheLine)
	preferHugePages(bytes)
	return pool.Aligned(bytes)[:size]
}
