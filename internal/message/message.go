// Package message defines which bytes are hashed for each purpose. It builds a single
// message as little-endian words, which are the same on every architecture. For a
// batch, it gives the [sip.Layout] by which a kernel reads the message from a record.
//
// In the comments, L and R are the local and the remote address, and lp and rp
// the ports, big-endian. Other numbers are little-endian.
//
// Under a generator's key, each use has messages of its own length:
//
//	use                      IPv4  IPv6
//	per-host TSOffset           8    32
//	TCP and DCCP               12    36
//	static port offset         12    34
//	rotating port offset       16    38
//	Key.Derive                  9
//
// picker.go lists the picker's messages. Cookies have keys of their own. The one overlap is
// Linux's: an IPv4 static port offset is the TCP hash of local port 0.
package message

import (
	"encoding/binary"
	"math/bits"
)

// Tuple4 and Tuple6 have the fields of package secureseq's, so their pointers convert.
type (
	Tuple4 struct {
		Local, Remote         [4]byte
		LocalPort, RemotePort uint16
	}
	Tuple6 struct {
		Local, Remote         [16]byte
		LocalPort, RemotePort uint16
	}
)

// A Tuple points to a tuple of either address family.
type Tuple struct {
	V4 *Tuple4
	V6 *Tuple6
}

// packAddresses packs two IPv4 addresses. It adds the halves because the compiler would
// merge an OR into one load, which stalls on a tuple that was just filled in.
func packAddresses(first, second *[4]byte) uint64 {
	return uint64(binary.LittleEndian.Uint32(first[:])) + uint64(binary.LittleEndian.Uint32(second[:]))<<32
}

// packPorts packs two ports, each as two big-endian bytes. It adds them for the same reason.
func packPorts(first, second uint16) uint64 {
	return uint64(bits.ReverseBytes32(uint32(first)<<16 + uint32(second)))
}
