//go:build go1.25

package parallel

import (
	"testing"
	"testing/synctest"
	"time"
)

// A bubble ends only when the helpers that were started in it have.
func TestHelpersLeaveASynctestBubble(t *testing.T) {
	useThreads(t, 4)
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			assertEachItemOnce(t, 100, time.Second)
			time.Sleep(time.Hour)
			assertEachItemOnce(t, 100, 10*time.Microsecond)
		})
	}
}
