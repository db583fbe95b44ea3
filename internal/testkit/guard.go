package testkit

import (
	"testing"
	"unsafe"
)

// A Guard is random bytes between two pages mapped PROT_NONE.
type Guard []byte

// NewGuard returns a Guard of at least size bytes.
func NewGuard(t *testing.T, size int) Guard {
	g := mapGuardedPages(t, size)
	copy(g, NewRandom().Bytes(len(g)))
	return g
}

// SliceAtGuardPage returns n values adjacent to the lower guard page, or to the upper one if upper is set.
// T must hold no pointers.
func SliceAtGuardPage[T comparable](g Guard, n int, upper bool) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	if upper && n > 0 {
		g = g[len(g)-size:]
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&g[0])), n)
}
