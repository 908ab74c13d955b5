//go:build !linux

package program

func preferHugePages([]byte) {}
