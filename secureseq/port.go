package secureseq

import "github.com/netseq/netseq/internal/message"

// IPv4PortEphemeral returns the offset from which to search for a local port
// for a destination (RFC 6056, section 3.3.3), like Linux's
// secure_ipv4_port_ephemeral. It changes every 10 seconds, unless the generator
// has StaticPortOffsets. For the port itself, use package ephemeral.
func (g *Generator) IPv4PortEphemeral(local, remote [4]byte, remotePort uint16) uint64 {
	return g.computePortOffset(message.Tuple{V4: &message.Tuple4{Local: local, Remote: remote, RemotePort: remotePort}})
}

// IPv6PortEphemeral is [Generator.IPv4PortEphemeral] for IPv6, like Linux's
// secure_ipv6_port_ephemeral.
func (g *Generator) IPv6PortEphemeral(local, remote [16]byte, remotePort uint16) uint64 {
	return g.computePortOffset(message.Tuple{V6: &message.Tuple6{Local: local, Remote: remote, RemotePort: remotePort}})
}

func (g *Generator) computePortOffset(t message.Tuple) uint64 {
	s := &g.key.Get()[0]
	if g.staticPortOffsets {
		return uint64(t.StaticPortOffset(s))
	}
	return t.PortOffset(s, g.clock.Now())
}
