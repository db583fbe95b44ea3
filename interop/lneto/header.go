package lneto

import (
	"encoding/binary"

	"github.com/soypat/lneto/tcp"

	"github.com/netseq/netseq/secureseq/syncookie"
)

// The lengths of the TCP headers that encodeHeader writes.
const minHeaderLength, maxHeaderLength = 20, 28

// sliceAddresses returns the address fields of an IPv4 or IPv6 header.
func sliceAddresses(ipHeader []byte) (src, dst []byte) {
	if version := ipHeader[0] >> 4; version == 4 {
		return ipHeader[12:16], ipHeader[16:20]
	}
	return ipHeader[8:24], ipHeader[24:40]
}

// encodeHeader writes a TCP header to buffer, and returns its length. A SYN gets
// the MSS, and the window scale if options has one. lneto's IP layer adds the checksum.
func encodeHeader(buffer []byte, srcPort, dstPort uint16, segment tcp.Segment, mss uint16, options syncookie.Options) int {
	header := buffer[:minHeaderLength:maxHeaderLength]
	if segment.Flags.HasAny(tcp.FlagSYN) {
		header = binary.BigEndian.AppendUint16(append(header, byte(tcp.OptMaxSegmentSize), 4), mss)
		if options.HasWindowScale {
			header = append(header, byte(tcp.OptNop), byte(tcp.OptWindowScale), 3, options.WindowScale)
		}
	}
	frame, _ := tcp.NewFrame(header) // fails only below minHeaderLength
	frame.ClearHeader()
	frame.SetSourcePort(srcPort)
	frame.SetDestinationPort(dstPort)
	frame.SetSegment(segment, uint8(len(header)/4))
	return len(header)
}
