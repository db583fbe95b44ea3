package secureseq

import "github.com/netseq/netseq/internal/message"

// DCCPSequenceNumber returns the 48-bit initial sequence number of an IPv4 DCCP
// connection (RFC 4340, section 7.2), like Linux's secure_dccp_sequence_number.
// Linux 7.3 has no DCCP.
//
// The low 24 bits wrap every 17 ms, so don't use short sequence numbers.
func (g *Generator) DCCPSequenceNumber(t Tuple4) uint64 { return g.computeDCCP(t.toMessageTuple()) }

// DCCPv6SequenceNumber is [Generator.DCCPSequenceNumber] for IPv6, like Linux's
// secure_dccpv6_sequence_number.
func (g *Generator) DCCPv6SequenceNumber(t Tuple6) uint64 { return g.computeDCCP(t.toMessageTuple()) }

func (g *Generator) computeDCCP(t message.Tuple) uint64 {
	s, ns := &g.key.Get()[0], g.clock.Now()
	return message.DCCPSequence(t.Connection(s), ns)
}
