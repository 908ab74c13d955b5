//go:build !amd64 || purego || noasm

package isa

func isAMD() bool { return false }
