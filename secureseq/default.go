package secureseq

import "net/netip"

var defaultGenerator Generator

// Default returns the process-wide generator, which generates its key at first use.
func Default() *Generator { return &defaultGenerator }

// TCPSequenceNumber calls [Generator.TCPSequenceNumber] on [Default].
func TCPSequenceNumber(t Tuple4) ISN { return defaultGenerator.computeISN(t.toMessageTuple()) }

// TCPv6SequenceNumber calls [Generator.TCPv6SequenceNumber] on [Default].
func TCPv6SequenceNumber(t Tuple6) ISN { return defaultGenerator.computeISN(t.toMessageTuple()) }

// DCCPSequenceNumber calls [Generator.DCCPSequenceNumber] on [Default].
func DCCPSequenceNumber(t Tuple4) uint64 { return defaultGenerator.computeDCCP(t.toMessageTuple()) }

// DCCPv6SequenceNumber calls [Generator.DCCPv6SequenceNumber] on [Default].
func DCCPv6SequenceNumber(t Tuple6) uint64 { return defaultGenerator.computeDCCP(t.toMessageTuple()) }

// IPv4PortEphemeral calls [Generator.IPv4PortEphemeral] on [Default].
func IPv4PortEphemeral(local, remote [4]byte, remotePort uint16) uint64 {
	return defaultGenerator.IPv4PortEphemeral(local, remote, remotePort)
}

// IPv6PortEphemeral calls [Generator.IPv6PortEphemeral] on [Default].
func IPv6PortEphemeral(local, remote [16]byte, remotePort uint16) uint64 {
	return defaultGenerator.IPv6PortEphemeral(local, remote, remotePort)
}

// TCP calls [Generator.TCP] on [Default].
func TCP(local, remote netip.AddrPort) (ISN, error) { return defaultGenerator.TCP(local, remote) }

// DCCP calls [Generator.DCCP] on [Default].
func DCCP(local, remote netip.AddrPort) (uint64, error) { return defaultGenerator.DCCP(local, remote) }
