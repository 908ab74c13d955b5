//go:build !amd64 || purego || noasm

package gemm

// Vectorized is false in this build, so nothing calls the kernels.

func product(*float32, int, *float32, int, int, *float32, int, int, int, int, float32, bool) {}
func dots(*float32, *float32, *float32, int, int, int, float32, bool)                        {}
func copyRows(*float32, int, *float32, int, int, int)                                        {}
func transpose(*float32, int, *float32, int, int, int)                                       {}
