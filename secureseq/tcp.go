package secureseq

import (
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
)

// An ISN holds a TCP connection's initial sequence number and timestamp offset.
type ISN struct {
	// Seq is the initial sequence number. For one tuple it increases by 1 every 64 ns.
	Seq uint32

	// TSOffset is to be added to the stack's timestamp clock for this connection
	// (RFC 7323, section 5.4). It doesn't depend on the time.
	TSOffset uint32
}

// TCPSequenceNumber returns the ISN of an IPv4 connection (RFC 9293, section 3.4.1,
// once RFC 6528), like Linux's secure_tcp_sequence_number, later secure_tcp_seq,
// and in 7.3 secure_tcp_seq_and_ts_off.
func (g *Generator) TCPSequenceNumber(t Tuple4) ISN { return g.computeISN(t.toMessageTuple()) }

// TCPv6SequenceNumber is [Generator.TCPSequenceNumber] for IPv6, like Linux's
// secure_tcpv6_sequence_number, later secure_tcpv6_seq.
func (g *Generator) TCPv6SequenceNumber(t Tuple6) ISN { return g.computeISN(t.toMessageTuple()) }

func (g *Generator) computeISN(t message.Tuple) ISN {
	s, ns := &g.key.Get()[0], g.clock.Now()
	isn := newISN(t.Connection(s), ns)
	if g.timestamps != TimestampsPerConnection {
		isn.TSOffset = g.computeSharedTSOffset(s, t)
	}
	return isn
}

func newISN(h, ns uint64) ISN {
	return ISN{Seq: uint32(h) + message.TCPSteps(ns), TSOffset: uint32(h >> 32)}
}

// computeSharedTSOffset is the TSOffset in the modes where connections share one.
func (g *Generator) computeSharedTSOffset(s *sip.State, t message.Tuple) uint32 {
	if g.timestamps == TimestampsOff {
		return 0
	}
	return t.Hosts(s)
}
