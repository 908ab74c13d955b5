//go:build !purego && !noasm

package isa

const assembly = true
