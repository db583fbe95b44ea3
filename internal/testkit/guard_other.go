//go:build !unix

package testkit

import "testing"

func mapGuardedPages(t *testing.T, _ int) []byte {
	t.Skip("guard pages need mmap")
	return nil
}
