package message

import "github.com/netseq/netseq/internal/sip"

// PortOffset is the hash of L R rp 00 00 epoch in IPv4, and of L R epoch rp in
// IPv6. The epoch changes every 10 seconds.
func (t Tuple) PortOffset(s *sip.State, ns uint64) uint64 {
	epoch := uint64(uint32(ns / 10e9))
	if v4 := t.V4; v4 != nil {
		return sip.Hash3(s, packAddresses(&v4.Local, &v4.Remote), packPorts(v4.RemotePort, 0)|epoch<<32, sip.Length(16))
	}
	v6 := t.V6
	return sip.HashIPv6(s, &v6.Local, &v6.Remote, epoch|packPorts(v6.RemotePort, 0)<<32|sip.Length(38))
}

// StaticPortOffset is the hash of L R rp 00 00 in IPv4, and of L R rp in IPv6.
func (t Tuple) StaticPortOffset(s *sip.State) uint32 { return uint32(t.hashDestination(s, 12, 34)) }

// hashDestination hashes L R rp, zero-padded to the family's length.
func (t Tuple) hashDestination(s *sip.State, length4, length6 int) uint64 {
	if v4 := t.V4; v4 != nil {
		return sip.Hash2(s, packAddresses(&v4.Local, &v4.Remote), packPorts(v4.RemotePort, 0)|sip.Length(length4))
	}
	v6 := t.V6
	return sip.HashIPv6(s, &v6.Local, &v6.Remote, packPorts(v6.RemotePort, 0)|sip.Length(length6))
}
