package program

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/elem"
)

// asksForHugePages reports whether preferHugePages marks a new block for them.
func asksForHugePages(t *testing.T, godebug string) bool {
	t.Setenv("GODEBUG", godebug)
	block, err := syscall.Mmap(-1, 0, 8<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	require.NoError(t, err)
	defer syscall.Munmap(block) //nolint:errcheck // the mapping is ours
	preferHugePages(block)

	mappings, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	// A block that has been marked is a mapping of its own, with the flag hg.
	_, mapping, _ := strings.Cut(string(mappings), fmt.Sprintf("\n%x-", elem.Address(block)))
	_, flags, _ := strings.Cut(mapping, "VmFlags:")
	flags, _, _ = strings.Cut(flags, "\n")
	return strings.Contains(flags, " hg")
}

func TestDisableTHPIsHonoured(t *testing.T) {
	if !asksForHugePages(t, "") {
		t.Skip("this system has no transparent huge pages")
	}
	assert.False(t, asksForHugePages(t, "disablethp=1"))
	assert.False(t, asksForHugePages(t, "panicnil=0,disablethp=1"))
	assert.True(t, asksForHugePages(t, "disablethp=1,disablethp=0"))
}
