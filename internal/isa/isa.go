// Package isa names the instruction set that the module's kernels use.
package isa

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// A Set is an instruction set for which kernels exist.
type Set string

// The instruction sets. Generic is plain Go.
const (
	Generic Set = "generic"
	AVX2    Set = "avx2"
	AVX512  Set = "avx512"
	NEON    Set = "neon"
)

// Available returns the sets that this build can run on this CPU, from
// Generic to the fastest. It honours settings such as GODEBUG=cpu.avx512f=off.
func Available() []Set {
	sets := []Set{Generic}
	switch {
	case !assembly:
	case runtime.GOARCH == "arm64":
		sets = append(sets, NEON) // part of every arm64 CPU that Go supports
	case runtime.GOARCH == "amd64" && cpu.X86.HasAVX2 && cpu.X86.HasFMA:
		sets = append(sets, AVX2)
		if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
			sets = append(sets, AVX512)
		}
	}
	return sets
}

// Best returns the fastest available set.
func Best() Set {
	sets := Available()
	return sets[len(sets)-1]
}

// HasBFloat16 reports whether AVX512 is available, with its instructions that
// round to bfloat16 and multiply it.
func HasBFloat16() bool { return Best() == AVX512 && cpu.X86.HasAVX512BF16 }

// HasFastBFloat16Product reports whether matrix products gain from those
// instructions. They do on AMD's CPUs. On Intel's, VDPBF16PS is no faster than the
// two float32 multiply-adds that it replaces, so rounding would only cost accuracy.
func HasFastBFloat16Product() bool { return HasBFloat16() && isAMD() }
