// Package secret generates, stores and replaces the keys of every other package.
// It keeps them off the stack, where a traceback could print them.
package secret

import (
	"crypto/rand"
	"fmt"

	"github.com/netseq/netseq/internal/sip"
)

// GenerateBytes returns n random bytes, on the heap. It panics if crypto/rand fails, as on
// a microcontroller without entropy, since any fallback key would be predictable.
func GenerateBytes(n int) []byte {
	b := make([]byte, n)
	if err := Read(rand.Reader, b); err != nil {
		panic(fmt.Errorf("netseq: generating a key: reading %d bytes from crypto/rand: %w", n, err))
	}
	return b
}

// GenerateKey returns a new key.
func GenerateKey() *sip.State { return ConsumeKey((*[16]byte)(GenerateBytes(16))) }

// ConsumeKey prepares key for hashing, and zeroes it. It doesn't use [RunAndZeroStack], since key
// may be on the stack, and a stack that grows leaves a copy of itself behind.
func ConsumeKey(key *[16]byte) *sip.State {
	s := new(sip.State)
	s.Init(key, sip.Best)
	sip.ClearFrame()
	clear(key[:])
	return s
}
