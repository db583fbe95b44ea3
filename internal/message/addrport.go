package message

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"unsafe"
)

// addrPortFields has the memory layout of a netip.AddrPort, so that one can be read
// in place. On 386 each of netip's methods copies the address first, and together
// they take twice as long as the hash.
type addrPortFields struct {
	high, low uint64  // IPv4 is ::ffff:a.b.c.d
	family    uintptr // 0: not an address
	port      uint16
}

// layoutMatches is false if a later Go changes the layout of netip.AddrPort.
var layoutMatches = func() bool {
	if unsafe.Sizeof(addrPortFields{}) != unsafe.Sizeof(netip.AddrPort{}) {
		return false
	}
	for _, text := range []string{"", "192.0.2.1:80", "[::]:0", "[::ffff:192.0.2.1]:1", "[2001:db8:1:2:3:4:5:6%eth0]:443"} {
		p, _ := netip.ParseAddrPort(text)
		e := *(*addrPortFields)(unsafe.Pointer(&p))
		if e.family = min(e.family, 1); e != *copyAddrPort(&p) {
			return false
		}
	}
	return true
}()

func viewAddrPort(p *netip.AddrPort) *addrPortFields {
	if layoutMatches {
		return (*addrPortFields)(unsafe.Pointer(p))
	}
	return copyAddrPort(p)
}

//go:noinline
func copyAddrPort(p *netip.AddrPort) *addrPortFields {
	b := p.Addr().As16()
	e := &addrPortFields{high: binary.BigEndian.Uint64(b[:8]), low: binary.BigEndian.Uint64(b[8:]), port: p.Port()}
	if p.IsValid() {
		e.family = 1
	}
	return e
}

func (e *addrPortFields) is4() bool { return e.high == 0 && e.low>>32 == 0xffff }
func (e *addrPortFields) is6() bool { return e.family != 0 && !e.is4() }

func (e *addrPortFields) put4(dst *[4]byte) { binary.BigEndian.PutUint32(dst[:], uint32(e.low)) }

// put6 writes halves because on 386 PutUint64 stores one byte at a time.
func (e *addrPortFields) put6(dst *[16]byte) {
	binary.BigEndian.PutUint32(dst[0:], uint32(e.high>>32))
	binary.BigEndian.PutUint32(dst[4:], uint32(e.high))
	binary.BigEndian.PutUint32(dst[8:], uint32(e.low>>32))
	binary.BigEndian.PutUint32(dst[12:], uint32(e.low))
}

// firstWord and secondWord are an IPv6 address as message words.
func (e *addrPortFields) firstWord() uint64  { return bits.ReverseBytes64(e.high) }
func (e *addrPortFields) secondWord() uint64 { return bits.ReverseBytes64(e.low) }

// packViews4 is [packAddresses] for two IPv4 endpoints.
func packViews4(first, second *addrPortFields) uint64 {
	return bits.ReverseBytes64(first.low<<32 | uint64(uint32(second.low)))
}
