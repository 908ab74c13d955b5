package parallel

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// recordedRanges keeps each range at its index.
type recordedRanges []Range

func (seen recordedRanges) RunRange(r Range) { seen[r.Index] = r }

func TestRangesCoverEachIndexOnce(t *testing.T) {
	for n, want := range map[int]recordedRanges{
		0:  {},
		3:  {{0, 0, 3}},
		8:  {{0, 0, 4}, {1, 4, 8}},
		10: {{0, 0, 4}, {1, 4, 8}, {2, 8, 10}},
	} {
		got := make(recordedRanges, Ranges(n, 4))
		DoRanges(got, n, 4, time.Millisecond)
		assert.Equal(t, want, got)
	}
}
