package md5legacy

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
)

// A Secret is the 64 bytes that key a [Generator]. Like a siphash.Key, it can't
// be printed, marshalled or compared with ==. The zero Secret is uninitialized.
type Secret struct {
	_     [0]func()
	words unsafe.Pointer // a *[16]uint32 that fmt can't follow
}

// SecretFromBytes returns the secret b. It clears its own copy of b, as siphash.KeyFromBytes does.
func SecretFromBytes(b [64]byte) Secret { return consumeSecret(&b) }

func generateSecret() Secret { return consumeSecret((*[64]byte)(secret.GenerateBytes(64))) }

// consumeSecret zeroes b. Like secret.ConsumeKey, it uses little stack, since b may be on the stack.
func consumeSecret(b *[64]byte) Secret {
	words := new([16]uint32)
	readWords(words, b)
	sip.ClearFrame()
	clear(b[:])
	return Secret{words: unsafe.Pointer(words)}
}

//go:noinline
//go:nosplit
//go:norace
func readWords(words *[16]uint32, b *[64]byte) {
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(b[4*i:])
	}
}

// String returns a placeholder.
func (Secret) String() string { return "md5legacy.Secret(hidden)" }

// MarshalText fails, so that a secret is never logged.
func (Secret) MarshalText() ([]byte, error) {
	return nil, errors.New("md5legacy: a Secret can't be marshalled")
}
