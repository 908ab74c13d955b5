// Package approx compares floats in tests.
package approx

import (
	"fmt"
	"math"
	"testing"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// Absolute stops the test unless got is as long as want, and each of its elements is
// within tolerance of the wanted one. A NaN is never within it. The description, if
// any, starts the message.
func Absolute[W, G elem.Float](t testing.TB, want []W, got []G, tolerance float64, description ...any) {
	t.Helper()
	prefix := fmt.Sprintln(description...)
	if len(got) != len(want) {
		t.Fatalf("%sgot %d elements, want %d", prefix, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i])-float64(want[i])) <= tolerance) {
			t.Fatalf("%selement %d is %v, want %v within %g", prefix, i, got[i], want[i], tolerance)
		}
	}
}

// Relative is [Absolute] with the tolerance multiplied by the largest magnitude in
// want, if that is above 1.
func Relative[W, G elem.Float](t testing.TB, want []W, got []G, tolerance float64, description ...any) {
	t.Helper()
	largest := 1.0
	for _, x := range want {
		largest = max(largest, math.Abs(float64(x)))
	}
	Absolute(t, want, got, tolerance*largest, description...)
}
