//go:build !unix

package guard

import "testing"

func fenced(_ testing.TB, size int) []byte { return make([]byte, size) }
