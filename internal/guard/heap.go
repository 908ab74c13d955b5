package guard

import "runtime"

// Allocated returns the bytes that are allocated while f runs.
func Allocated(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

// Live empties every sync.Pool, and returns the bytes of the heap that are still in use.
func Live() float64 {
	runtime.GC() // a pool keeps its items through one collection
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
