//go:build unix

package testkit

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mapGuardedPages returns at least size bytes, with a page on each side mapped PROT_NONE.
func mapGuardedPages(t *testing.T, size int) []byte {
	page := os.Getpagesize()
	size = (size + page - 1) / page * page
	mapping, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(mapping)) })
	accessible := mapping[page : page+size : page+size]
	require.NoError(t, unix.Mprotect(accessible, unix.PROT_READ|unix.PROT_WRITE))
	return accessible
}
