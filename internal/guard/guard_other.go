//go:build !unix

package guard

import "testing"

func betweenGuardPages(_ testing.TB, size int) []byte { return make([]byte, size) }
