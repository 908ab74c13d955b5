//go:build unix

package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// betweenGuardPages returns at least size bytes between two unreadable pages.
func betweenGuardPages(t testing.TB, size int) []byte {
	page := os.Getpagesize()
	size = (size + page - 1) / page * page
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(all)) })
	usable := all[page : page+size]
	require.NoError(t, unix.Mprotect(usable, unix.PROT_READ|unix.PROT_WRITE))
	return usable
}
