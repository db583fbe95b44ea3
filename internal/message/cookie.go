package message

import (
	"net/netip"

	"github.com/netseq/netseq/internal/sip"
)

// Cookie is the hash in a default jar's cookie: of L R lp rp clientSeq n.
func (t Tuple) Cookie(s *sip.State, clientSeq, n uint32) uint32 {
	if v4 := t.V4; v4 != nil {
		return uint32(sip.Hash3(s, packAddresses(&v4.Local, &v4.Remote), packPortsAndSeq(v4.LocalPort, v4.RemotePort, clientSeq), uint64(n)|sip.Length(20)))
	}
	v6 := t.V6
	m0, m1 := sip.LoadAddressWords(&v6.Local)
	m2, m3 := sip.LoadAddressWords(&v6.Remote)
	return uint32(sip.Hash6(s, m0, m1, m2, m3, packPortsAndSeq(v6.LocalPort, v6.RemotePort, clientSeq), uint64(n)|sip.Length(44)))
}

// The length words of a responder's message, which is L R lp rp clientSeq n optionBits.
const responderLength4, responderLength6 = 21 << 56, 45 << 56

// PackResponderSuffix packs the end of that message.
func PackResponderSuffix(n uint32, optionBits uint8) uint64 {
	return uint64(n) | uint64(optionBits)<<32
}

// HashResponderCookie hashes the message that ends in suffix. It treats the endpoints, and
// fails, as [TupleBuffer.Set] does. Reading them in place saves a tenth of a responder's time.
func HashResponderCookie(s *sip.State, local, remote *netip.AddrPort, clientSeq uint32, suffix uint64) (uint64, error) {
	switch l, r := viewAddrPort(local), viewAddrPort(remote); {
	case l.is4() && r.is4():
		return sip.Hash3(s, packViews4(l, r), packPortsAndSeq(l.port, r.port, clientSeq), suffix|responderLength4), nil
	case l.is6() && r.is6():
		return sip.Hash6(s, l.firstWord(), l.secondWord(), r.firstWord(), r.secondWord(), packPortsAndSeq(l.port, r.port, clientSeq), suffix|responderLength6), nil
	}
	return 0, newAddressError(local.Addr(), remote.Addr())
}

// HashResponderCookies replaces each of suffixes with its [HashResponderCookie].
func HashResponderCookies(s *sip.State, local, remote *netip.AddrPort, clientSeq uint32, suffixes *[3]uint64) error {
	switch l, r := viewAddrPort(local), viewAddrPort(remote); {
	case l.is4() && r.is4():
		sip.Hash3Each(s, packViews4(l, r), packPortsAndSeq(l.port, r.port, clientSeq), addLength(suffixes, responderLength4))
	case l.is6() && r.is6():
		sip.Hash6Each(s, l.firstWord(), l.secondWord(), r.firstWord(), r.secondWord(), packPortsAndSeq(l.port, r.port, clientSeq), addLength(suffixes, responderLength6))
	default:
		return newAddressError(local.Addr(), remote.Addr())
	}
	return nil
}

func addLength(suffixes *[3]uint64, length uint64) []uint64 {
	suffixes[0] |= length
	suffixes[1] |= length
	suffixes[2] |= length
	return suffixes[:]
}

func packPortsAndSeq(localPort, remotePort uint16, clientSeq uint32) uint64 {
	return packPorts(localPort, remotePort) | uint64(clientSeq)<<32
}

// Cookies4 and Cookies6 are a jar's message in a slice of records, each of which is a tuple, clientSeq and n.
var (
	Cookies4 = sip.NewLayout(20, sip.Bytes(0, 8), sip.BigEndian16(8), sip.BigEndian16(10), sip.Bytes(12, 8))
	Cookies6 = sip.NewLayout(44, sip.Bytes(0, 32), sip.BigEndian16(32), sip.BigEndian16(34), sip.Bytes(36, 8))
)

// LinuxCookie is Linux's cookie_hash: of R L lp rp count in IPv4, and of R L count rp lp in IPv6.
func (t Tuple) LinuxCookie(s *sip.State, count uint32) uint32 {
	if v4 := t.V4; v4 != nil {
		return uint32(sip.Hash3(s, packAddresses(&v4.Remote, &v4.Local), packPorts(v4.LocalPort, v4.RemotePort)|uint64(count)<<32, sip.Length(16)))
	}
	v6 := t.V6
	m0, m1 := sip.LoadAddressWords(&v6.Remote)
	m2, m3 := sip.LoadAddressWords(&v6.Local)
	return uint32(sip.Hash6(s, m0, m1, m2, m3, uint64(count)|packPorts(v6.RemotePort, v6.LocalPort)<<32, sip.Length(40)))
}
