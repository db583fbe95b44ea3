// Package reference is every formula implemented directly: pack the bytes and
// call github.com/dchest/siphash. Tests compare the optimized code with it, and
// benchmarks use it as the baseline, so it shares no code with the library.
package reference

import (
	"encoding/binary"

	"github.com/dchest/siphash"

	"github.com/netseq/netseq/secureseq"
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

// A Key is a SipHash key with exported words.
type Key struct{ K0, K1 uint64 }

// NewKey decodes a key.
func NewKey(b [16]byte) Key { return Key{le.Uint64(b[:8]), le.Uint64(b[8:])} }

// Hash is SipHash-2-4.
func (k Key) Hash(msg []byte) uint64 { return siphash.Hash(k.K0, k.K1, msg) }

// Flow4 is the hash of an IPv4 ISN.
func (k Key) Flow4(t *secureseq.Tuple4) uint64 {
	var m [12]byte
	copy(m[0:], t.Local[:])
	copy(m[4:], t.Remote[:])
	be.PutUint16(m[8:], t.RemotePort)
	be.PutUint16(m[10:], t.LocalPort)
	return k.Hash(m[:])
}

// Flow6 is the hash of an IPv6 ISN.
func (k Key) Flow6(t *secureseq.Tuple6) uint64 {
	var m [36]byte
	copy(m[0:], t.Local[:])
	copy(m[16:], t.Remote[:])
	be.PutUint16(m[32:], t.LocalPort)
	be.PutUint16(m[34:], t.RemotePort)
	return k.Hash(m[:])
}

// TCP adds the time to a flow's hash.
func TCP(h, ns uint64) secureseq.ISN {
	return secureseq.ISN{Seq: uint32(h) + uint32(ns>>6), TSOffset: uint32(h >> 32)}
}

// DCCP adds the time to a flow's hash.
func DCCP(h, ns uint64) uint64 { return (h + ns) % (1 << 48) }

// HostOffset is the per-host TSOffset.
func (k Key) HostOffset(local, remote []byte) uint32 {
	var m [32]byte
	n := copy(m[:], local)
	n += copy(m[n:], remote)
	return uint32(k.Hash(m[:n]))
}

// Port4 is the rotating port offset for t's remote endpoint.
func (k Key) Port4(t *secureseq.Tuple4, ns uint64) uint64 {
	var m [16]byte
	copy(m[0:], t.Local[:])
	copy(m[4:], t.Remote[:])
	be.PutUint16(m[8:], t.RemotePort)
	le.PutUint32(m[12:], uint32(ns/10e9))
	return k.Hash(m[:])
}

// Port6 is [Key.Port4] for IPv6.
func (k Key) Port6(t *secureseq.Tuple6, ns uint64) uint64 {
	var m [38]byte
	copy(m[0:], t.Local[:])
	copy(m[16:], t.Remote[:])
	le.PutUint32(m[32:], uint32(ns/10e9))
	be.PutUint16(m[36:], t.RemotePort)
	return k.Hash(m[:])
}
