package message

import "github.com/netseq/netseq/internal/sip"

// Connection is the hash for TCP's and DCCP's sequence numbers: of L R rp lp
// in IPv4, and of L R lp rp in IPv6.
func (t Tuple) Connection(s *sip.State) uint64 {
	if v4 := t.V4; v4 != nil {
		return sip.Hash2(s, packAddresses(&v4.Local, &v4.Remote), packPorts(v4.RemotePort, v4.LocalPort)|sip.Length(12))
	}
	v6 := t.V6
	return sip.HashIPv6(s, &v6.Local, &v6.Remote, packPorts(v6.LocalPort, v6.RemotePort)|sip.Length(36))
}

// Hosts is the hash for a per-host timestamp offset: of L R.
func (t Tuple) Hosts(s *sip.State) uint32 {
	if v4 := t.V4; v4 != nil {
		return uint32(sip.Hash2(s, packAddresses(&v4.Local, &v4.Remote), sip.Length(8)))
	}
	return uint32(sip.HashIPv6(s, &t.V6.Local, &t.V6.Remote, sip.Length(32)))
}

// TupleLayouts are those two messages in a slice of one family's tuples.
type TupleLayouts struct{ Connection, Hosts sip.Layout }

// The two families' layouts.
var (
	Tuples4 = TupleLayouts{
		Connection: sip.NewLayout(12, sip.Bytes(0, 8), sip.BigEndian16(10), sip.BigEndian16(8)),
		Hosts:      sip.NewLayout(12, sip.Bytes(0, 8)),
	}
	Tuples6 = TupleLayouts{
		Connection: sip.NewLayout(36, sip.Bytes(0, 32), sip.BigEndian16(32), sip.BigEndian16(34)),
		Hosts:      sip.NewLayout(36, sip.Bytes(0, 32)),
	}
)

// TCPSteps is the timer component of a TCP sequence number, which increases by 1 every 64 ns.
func TCPSteps(ns uint64) uint32 { return uint32(ns >> 6) }

// DCCPSequence adds the time to a hash, in DCCP's 48 bits.
func DCCPSequence(h, ns uint64) uint64 { return (h + ns) & (1<<48 - 1) }
