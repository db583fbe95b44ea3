package netstack

import (
	"io"

	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/siphash"
)

// makeKey takes the secret by pointer, so that no traceback shows it.
func makeKey(b *[16]byte) (key siphash.Key) {
	secret.RunAndZeroStack(func() { key = siphash.KeyFromBytes(*b) })
	return key
}

// generateKey panics if random fails, as gVisor does wherever it reads its SecureRNG.
func generateKey(random io.Reader) siphash.Key {
	b := new([16]byte)
	defer clear(b[:])
	if err := secret.Read(random, b[:]); err != nil {
		panic("netstack: reading the stack's SecureRNG: " + err.Error())
	}
	return makeKey(b)
}
