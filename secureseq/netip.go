package secureseq

import (
	"net/netip"

	"github.com/netseq/netseq/internal/message"
)

// The errors of every call in this module that takes netip addresses. Match them with errors.Is.
var (
	ErrInvalidAddress = message.ErrInvalidAddress
	ErrMixedFamilies  = message.ErrMixedFamilies
)

// TCP is [Generator.TCPSequenceNumber] or [Generator.TCPv6SequenceNumber], as
// the addresses require. As in Linux, ::ffff:a.b.c.d counts as IPv4 and zones
// are ignored. It fails with [ErrInvalidAddress] or [ErrMixedFamilies].
func (g *Generator) TCP(local, remote netip.AddrPort) (ISN, error) {
	var buffer message.TupleBuffer
	t, err := buffer.Set(&local, &remote)
	if err != nil {
		return ISN{}, err
	}
	return g.computeISN(t), nil
}

// DCCP is [Generator.DCCPSequenceNumber] or [Generator.DCCPv6SequenceNumber].
// It treats addresses as [Generator.TCP] does.
func (g *Generator) DCCP(local, remote netip.AddrPort) (uint64, error) {
	var buffer message.TupleBuffer
	t, err := buffer.Set(&local, &remote)
	if err != nil {
		return 0, err
	}
	return g.computeDCCP(t), nil
}
