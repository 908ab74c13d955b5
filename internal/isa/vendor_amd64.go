//go:build !purego && !noasm

package isa

// vendorStart returns the first four bytes of the vendor's name, from CPUID.
// Package cpu does not expose the name.
func vendorStart() uint32

func isAMD() bool { return vendorStart() == 'A'|'u'<<8|'t'<<16|'h'<<24 } // AuthenticAMD
