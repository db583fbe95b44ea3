// Package md5legacy has the six functions of package secureseq as Linux computed
// them before January 2017, with MD5.
//
// It is only for comparisons and simulators. Don't use it in a real stack: it is
// slower than secureseq, and its security rests on one raw MD5 compression.
//
// # Formulas
//
// s[0..15] is the secret as little-endian words, and the local and remote addresses L and R
// are read the same way. P is the little-endian word of the remote and then the local port,
// each in network byte order. D is P with a local port of 0. h is the state after one [Transform]:
//
//	use             initial state         block
//	IPv4 TCP, DCCP  L, R, P, s[15]        s
//	IPv4 port       L, R, D^s[14], s[15]  s
//	IPv6            the four words of L   s, plus R in s[0..3], plus P (for a port, D) in s[4]
//
// With ns as the nanoseconds since 1970, the results are:
//
//	Seq          h[0] + uint32(ns>>6)
//	TSOffset     h[1]
//	DCCP         ((h[0] | h[1]<<32) + ns) mod 2^48
//	port offset  h[0]
package md5legacy

//go:generate go run ./gen

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/secureseq"
)

// Config describes a [Generator].
type Config struct {
	Secret       Secret           // zero: random
	Now          func() time.Time // nil: the built-in clock, as in secureseq
	NoTimestamps bool             // makes TSOffset 0
}

// A Generator has the same six methods as a [secureseq.Generator]. Make one with
// [New]: the zero Generator panics. It is safe for concurrent use.
type Generator struct {
	secret       Secret
	clock        clock.Source
	noTimestamps bool
}

// New returns a generator.
func New(c Config) *Generator {
	if c.Secret.words == nil {
		c.Secret = generateSecret()
	}
	return &Generator{c.Secret, c.Now, c.NoTimestamps}
}

// TCPSequenceNumber is Linux's old secure_tcp_sequence_number.
func (g *Generator) TCPSequenceNumber(t secureseq.Tuple4) secureseq.ISN { return g.tcp4(&t) }

// TCPv6SequenceNumber is Linux's old secure_tcpv6_sequence_number.
func (g *Generator) TCPv6SequenceNumber(t secureseq.Tuple6) secureseq.ISN { return g.tcp6(&t) }

// DCCPSequenceNumber is Linux's old secure_dccp_sequence_number.
func (g *Generator) DCCPSequenceNumber(t secureseq.Tuple4) uint64 {
	ns := g.clock.Now()
	return message.DCCPSequence(g.hash4(&t.Local, &t.Remote, packPorts(t.LocalPort, t.RemotePort), false), ns)
}

// DCCPv6SequenceNumber is Linux's old secure_dccpv6_sequence_number.
func (g *Generator) DCCPv6SequenceNumber(t secureseq.Tuple6) uint64 {
	ns := g.clock.Now()
	return message.DCCPSequence(g.hash6(&t.Local, &t.Remote, packPorts(t.LocalPort, t.RemotePort)), ns)
}

// IPv4PortEphemeral is Linux's old secure_ipv4_port_ephemeral. It has 32 bits.
func (g *Generator) IPv4PortEphemeral(local, remote [4]byte, remotePort uint16) uint64 {
	return uint64(uint32(g.hash4(&local, &remote, packPorts(0, remotePort), true)))
}

// IPv6PortEphemeral is Linux's old secure_ipv6_port_ephemeral. It has 32 bits.
func (g *Generator) IPv6PortEphemeral(local, remote [16]byte, remotePort uint16) uint64 {
	return uint64(uint32(g.hash6(&local, &remote, packPorts(0, remotePort))))
}

// The clock is read first, so that it overlaps the end of the previous hash.

func (g *Generator) tcp4(t *secureseq.Tuple4) secureseq.ISN {
	ns := g.clock.Now()
	return g.newISN(g.hash4(&t.Local, &t.Remote, packPorts(t.LocalPort, t.RemotePort), false), ns)
}

func (g *Generator) tcp6(t *secureseq.Tuple6) secureseq.ISN {
	ns := g.clock.Now()
	return g.newISN(g.hash6(&t.Local, &t.Remote, packPorts(t.LocalPort, t.RemotePort)), ns)
}

func (g *Generator) newISN(h, ns uint64) secureseq.ISN {
	isn := secureseq.ISN{Seq: uint32(h) + message.TCPSteps(ns)}
	if !g.noTimestamps {
		isn.TSOffset = uint32(h >> 32)
	}
	return isn
}

func packPorts(local, remote uint16) uint32 {
	return bits.ReverseBytes32(uint32(remote)<<16 | uint32(local))
}

func (g *Generator) secretWords() *[16]uint32 {
	if g.secret.words == nil {
		panic("md5legacy: use of uninitialized Generator; call New")
	}
	return (*[16]uint32)(g.secret.words)
}

// hash4 and hash6 return the first two words of the state. The secret is spilled
// to the frames of mix4 and mix6, so they zero those frames.

func (g *Generator) hash4(local, remote *[4]byte, portWord uint32, maskPorts bool) uint64 {
	h := mix4(g.secretWords(), local, remote, portWord, maskPorts)
	sip.ClearFrame()
	return h
}

func (g *Generator) hash6(local, remote *[16]byte, portWord uint32) uint64 {
	h := mix6(g.secretWords(), local, remote, portWord)
	sip.ClearFrame()
	return h
}

//go:noinline
//go:nosplit
//go:norace
func mix4(s *[16]uint32, local, remote *[4]byte, portWord uint32, maskPorts bool) uint64 {
	if maskPorts {
		portWord ^= s[14]
	}
	state := [4]uint32{binary.LittleEndian.Uint32(local[:]), binary.LittleEndian.Uint32(remote[:]), portWord, s[15]}
	Transform(&state, s)
	return uint64(state[0]) + uint64(state[1])<<32
}

//go:noinline
//go:nosplit
//go:norace
func mix6(s *[16]uint32, local, remote *[16]byte, portWord uint32) uint64 {
	var state [4]uint32
	block := *s
	for i := range state {
		state[i] = binary.LittleEndian.Uint32(local[4*i:])
		block[i] += binary.LittleEndian.Uint32(remote[4*i:])
	}
	block[4] += portWord
	Transform(&state, &block)
	return uint64(state[0]) + uint64(state[1])<<32
}
