package testkit

import (
	"net/netip"

	"github.com/netseq/netseq/secureseq"
)

// A Flow is a connection of either family.
type Flow struct{ Local, Remote netip.AddrPort }

// Is4 reports which of Tuple4 and Tuple6 applies.
func (f Flow) Is4() bool { return f.Local.Addr().Unmap().Is4() }

// Tuple4 converts an IPv4 flow.
func (f Flow) Tuple4() secureseq.Tuple4 {
	return secureseq.Tuple4{Local: f.Local.Addr().As4(), Remote: f.Remote.Addr().As4(), LocalPort: f.Local.Port(), RemotePort: f.Remote.Port()}
}

// Tuple6 converts an IPv6 flow.
func (f Flow) Tuple6() secureseq.Tuple6 {
	return secureseq.Tuple6{Local: f.Local.Addr().As16(), Remote: f.Remote.Addr().As16(), LocalPort: f.Local.Port(), RemotePort: f.Remote.Port()}
}

// A Generator is secureseq's or md5legacy's.
type Generator interface {
	TCPSequenceNumber(secureseq.Tuple4) secureseq.ISN
	TCPv6SequenceNumber(secureseq.Tuple6) secureseq.ISN
	DCCPSequenceNumber(secureseq.Tuple4) uint64
	DCCPv6SequenceNumber(secureseq.Tuple6) uint64
	IPv4PortEphemeral(local, remote [4]byte, remotePort uint16) uint64
	IPv6PortEphemeral(local, remote [16]byte, remotePort uint16) uint64
}

// Numbers are a generator's results for one flow.
type Numbers struct {
	secureseq.ISN
	DCCP, PortOffset uint64
}

// Numbers calls the three functions of f's family.
func (f Flow) Numbers(g Generator) Numbers {
	if f.Is4() {
		t := f.Tuple4()
		return Numbers{g.TCPSequenceNumber(t), g.DCCPSequenceNumber(t), g.IPv4PortEphemeral(t.Local, t.Remote, t.RemotePort)}
	}
	t := f.Tuple6()
	return Numbers{g.TCPv6SequenceNumber(t), g.DCCPv6SequenceNumber(t), g.IPv6PortEphemeral(t.Local, t.Remote, t.RemotePort)}
}
