// Package sip holds the SipHash-2-4 kernels.
//
// SipHash keeps four 64-bit words, set from the key. It mixes the message in as
// little-endian words, two rounds each, with the length in the top byte of the
// last one. Four more rounds follow, and the hash is the XOR of the state.
//
// The kernels are generated from one description of that, in gen/siphash.go:
//
//   - Hash1 to Hash6 and HashIPv6 hash one message.
//   - Hash3Each and Hash6Each hash messages that differ only in the last word.
//   - [Sum] hashes a message of any length.
//   - The kernels behind [Batch] give each message a vector lane.
//
// No kernel branches on the key or the message, indexes by either, or leaves
// its state on the stack.
package sip

//go:generate go run ./gen

import (
	"encoding/binary"
	"unsafe"
)

// SipHash's initial state, before the key.
const (
	init0 = 0x736f6d6570736575
	init1 = 0x646f72616e646f6d
	init2 = 0x6c7967656e657261
	init3 = 0x7465646279746573
)

// A State is a key, ready for hashing. It is immutable once shared. It stores its back
// end so that tests and benchmarks can use several in one process.
type State struct {
	v0, v2, v1, v3 uint64 // in the pairs that the AVX-512 kernels load
	backend        Backend
}

// Init prepares key for backend, which must be [Backend.Available]. The key's words
// may be spilled to its frame, so call [ClearFrame] after it.
//
//go:noinline
//go:nosplit
//go:norace
func (s *State) Init(key *[16]byte, backend Backend) {
	k0, k1 := Word(key[:8]), Word(key[8:])
	*s = State{v0: k0 ^ init0, v1: k1 ^ init1, v2: k0 ^ init2, v3: k1 ^ init3, backend: backend}
}

// Words returns the key.
func (s *State) Words() (k0, k1 uint64) {
	s.checkInitialized()
	return s.v0 ^ init0, s.v1 ^ init1
}

// checkInitialized panics if s is nil. The assembly passes a nil State to the
// portable kernels, so this check covers every back end.
func (s *State) checkInitialized() {
	if s == nil {
		panic("siphash: use of uninitialized Key; call NewKey or KeyFromBytes")
	}
}

// Length returns the length field of an n-byte message's last word.
func Length(n int) uint64 { return uint64(n) << 56 }

// Word is binary.LittleEndian.Uint64, which on 386 would load one byte at a time.
func Word(b []byte) uint64 {
	if !spillsState {
		return binary.LittleEndian.Uint64(b)
	}
	return uint64(binary.LittleEndian.Uint32(b[:8])) | uint64(binary.LittleEndian.Uint32(b[4:8]))<<32
}

// LoadAddressWords is two [Word]s. It adds the halves because the compiler merges
// an OR into one load, which stalls on a tuple that was just copied.
func LoadAddressWords(a *[16]byte) (w0, w1 uint64) {
	le := binary.LittleEndian
	return uint64(le.Uint32(a[0:])) + uint64(le.Uint32(a[4:]))<<32, uint64(le.Uint32(a[8:])) + uint64(le.Uint32(a[12:]))<<32
}

// A Key is the representation of siphash.Key. Converting between the two gives
// this module's packages, and no others, the State behind a public key.
type Key struct {
	_ [0]func() // no ==, which would compare addresses
	// Reflection can't follow an unsafe.Pointer, so fmt shows only an address,
	// even from an unexported field, where it ignores methods.
	state unsafe.Pointer
}

// KeyOf wraps s.
func KeyOf(s *State) Key { return Key{state: unsafe.Pointer(s)} }

// StateOf unwraps k. The zero Key gives nil.
func StateOf(k Key) *State { return (*State)(k.state) }
