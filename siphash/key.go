// Package siphash is SipHash-2-4 for the short messages of a network stack: a
// few words at a time, or many messages of one size at once.
//
// For a streaming hash.Hash or 128-bit output, use github.com/dchest/siphash.
// For a hash table, use hash/maphash.
package siphash

import (
	"encoding/binary"
	"errors"

	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
)

// A Key is a 128-bit secret. It is safe to copy and to use concurrently.
//
// The zero Key is uninitialized: hashing with it panics. A Key can't be printed,
// marshalled or compared with ==.
type Key sip.Key

// NewKey returns a key from crypto/rand. It panics with the cause if that fails.
func NewKey() Key { return Key(sip.KeyOf(secret.GenerateKey())) }

// KeyFromBytes returns the key b, which is as secret and as hard to guess as b is.
// It clears its own copy of b. Clear yours too, since it can show in a later traceback.
func KeyFromBytes(b [16]byte) Key { return Key(sip.KeyOf(secret.ConsumeKey(&b))) }

func (k Key) state() *sip.State { return sip.StateOf(sip.Key(k)) }

// Bytes returns the secret, for [KeyFromBytes]. It is the only way to export
// a key. It panics on the zero Key.
func (k Key) Bytes() (b [16]byte) {
	secret.RunAndZeroStack(func() { b = encodeKey(k.state().Words()) })
	return b
}

func encodeKey(k0, k1 uint64) (b [16]byte) {
	binary.LittleEndian.PutUint64(b[:8], k0)
	binary.LittleEndian.PutUint64(b[8:], k1)
	return b
}

// Derive derives the subkey number id from k, such as a simulated host's key
// from the key of a run. A derived key reveals neither k nor any other.
//
// Its two halves are the hashes of id, little-endian, followed by a byte 0 and
// by a byte 1.
func (k Key) Derive(id uint64) Key {
	s, derived := k.state(), new(sip.State)
	secret.RunAndZeroStack(func() {
		b := encodeKey(sip.Hash2(s, id, sip.Length(9)), sip.Hash2(s, id, 1|sip.Length(9)))
		derived.Init(&b, sip.Best)
	})
	return Key(sip.KeyOf(derived))
}

// IsZero reports whether k is the zero Key. A key of 16 zero bytes is not.
func (k Key) IsZero() bool { return k.state() == nil }

// Equal reports whether k and other are the same key, in constant time.
func (k Key) Equal(other Key) (equal bool) {
	if k.IsZero() || other.IsZero() {
		return k.IsZero() && other.IsZero()
	}
	secret.RunAndZeroStack(func() {
		k0, k1 := k.state().Words()
		o0, o1 := other.state().Words()
		equal = (k0^o0)|(k1^o1) == 0
	})
	return equal
}

// String returns a placeholder.
func (Key) String() string { return "siphash.Key(hidden)" }

// MarshalText fails, so that a key is neither logged nor silently lost from a
// checkpoint. Save [Key.Bytes] instead.
func (Key) MarshalText() ([]byte, error) {
	return nil, errors.New("siphash: a Key can't be marshalled; to store it, use Key.Bytes")
}
