package integration

import (
	"bytes"
	"context"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	syn = header.TCPFlagSyn
	ack = header.TCPFlagAck
	fin = header.TCPFlagFin
	rst = header.TCPFlagRst
)

// A segment is exchanged between a host and a peer that the test scripts.
type segment struct {
	localPort, peerPort uint16
	flags               header.TCPFlags
	seq, ack            uint32
	window              uint16
	options
	tsVal, tsEcr uint32
	data         string
}

// options are those of a SYN. Later segments have only timestamps, and the host's may have SACK blocks.
type options struct {
	mss              uint16
	scale            int // or noScale
	sack, timestamps bool
}

const noScale = -1

var (
	linuxOptions   = options{mss: 1460, scale: 7, sack: true, timestamps: true}
	windowsOptions = options{mss: 1460, scale: 8, sack: true}
	mssOnlyOptions = options{mss: 1460, scale: noScale}
)

func newSYN(port uint16) segment { return linuxOptions.newSYN(port) }

func (o options) newSYN(port uint16) segment {
	return segment{localPort: serverPort, peerPort: port, flags: syn, seq: 1000, window: 65535, options: o}
}

// newReply returns a segment that acknowledges s, which is a SYN or a FIN.
func (s segment) newReply(flags header.TCPFlags, data string) segment {
	return segment{
		localPort: s.localPort, peerPort: s.peerPort, flags: flags, seq: s.ack, ack: s.seq + 1, window: 65535,
		mss: s.mss, scale: s.scale, timestamps: s.timestamps, tsEcr: s.tsVal, data: data,
	}
}

func (s segment) encodeOptions() []byte {
	b, n := make([]byte, 20), 0 // padded with End of Option List
	if s.timestamps {
		n += header.EncodeTSOption(s.tsVal, s.tsEcr, b)
	}
	if s.flags.Contains(syn) {
		n += header.EncodeMSSOption(uint32(s.mss), b[n:])
		if s.sack {
			n += header.EncodeSACKPermittedOption(b[n:])
		}
		if s.scale != noScale {
			header.EncodeWSOption(s.scale, b[n:])
		}
	}
	return b
}

// encodePacket returns s as an IP packet from the peer. It omits the TCP checksum, since the link has receive checksum offload.
func (f family) encodePacket(s segment) []byte {
	t := header.TCP(append(make([]byte, header.TCPMinimumSize), s.encodeOptions()...))
	t.Encode(&header.TCPFields{
		SrcPort: s.peerPort, DstPort: s.localPort, SeqNum: s.seq, AckNum: s.ack,
		DataOffset: uint8(len(t)), Flags: s.flags, WindowSize: s.window,
	})
	t = append(t, s.data...)

	if f.protocol == v6.protocol {
		ip := make(header.IPv6, header.IPv6MinimumSize)
		ip.Encode(&header.IPv6Fields{
			PayloadLength: uint16(len(t)), TransportProtocol: header.TCPProtocolNumber, HopLimit: 64,
			SrcAddr: toAddress(f.peer), DstAddr: toAddress(f.local),
		})
		return append(ip, t...)
	}
	ip := make(header.IPv4, header.IPv4MinimumSize)
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip) + len(t)), Protocol: uint8(header.TCPProtocolNumber), TTL: 64,
		SrcAddr: toAddress(f.peer), DstAddr: toAddress(f.local),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	return append(ip, t...)
}

// injectSegment delivers s to the host from its peer.
func (h *host) injectSegment(s segment) { h.injectPacket(h.encodePacket(s)) }

// readSegment returns the next segment that the host sends.
func (h *host) readSegment() segment {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	p := h.link.ReadContext(ctx)
	require.NotNil(h, p, "timeout waiting for a segment from the stack")
	defer p.DecRef()
	t := header.TCP(p.TransportHeader().Slice())
	o := header.ParseSynOptions(t.Options(), true)
	return segment{
		localPort: t.SourcePort(), peerPort: t.DestinationPort(), flags: t.Flags(), seq: t.SequenceNumber(), ack: t.AckNumber(),
		window: t.WindowSize(), mss: o.MSS, scale: o.WS, sack: o.SACKPermitted || len(t.ParsedOptions().SACKBlocks) > 0,
		timestamps: o.TS, tsVal: o.TSVal, tsEcr: o.TSEcr, data: string(p.Data().AsRange().ToSlice()),
	}
}

// readSegmentWithFlags skips segments that lack flags.
func (h *host) readSegmentWithFlags(flags header.TCPFlags) segment {
	for {
		if s := h.readSegment(); s.flags.Contains(flags) {
			return s
		}
	}
}

// exchangeSYN injects the SYN s, and returns the SYN-ACK for its port.
func (h *host) exchangeSYN(s segment) segment {
	h.injectSegment(s)
	for {
		if reply := h.readSegmentWithFlags(syn | ack); reply.peerPort == s.peerPort {
			return reply
		}
	}
}

// readQueuedSegments returns the unread segments, once the host has processed all that it received.
func (h *host) readQueuedSegments() (segments []segment) {
	h.processQueuedSegments()
	for h.link.NumQueued() > 0 {
		segments = append(segments, h.readSegment())
	}
	return segments
}

// exchangeSegment discards the unread segments, injects s, and returns the host's immediate replies.
func (h *host) exchangeSegment(s segment) []segment {
	h.readQueuedSegments()
	h.injectSegment(s)
	return h.readQueuedSegments()
}

// requireRejected injects s, to which the only reply must be a RST that the peer accepts.
func (h *host) requireRejected(s segment) {
	h.Helper()
	replies := h.exchangeSegment(s)
	require.Len(h, replies, 1, "replies to %+v", s)
	require.Equal(h, rst, replies[0].flags, "flags of the reply to %+v", s)
	require.Equal(h, s.ack, replies[0].seq, "sequence number of the RST")
}

// requireDropped injects s, which must get no reply.
func (h *host) requireDropped(s segment) {
	h.Helper()
	require.Empty(h, h.exchangeSegment(s), "replies to %+v", s)
}

func (s socket) read() string {
	s.waitForEvents(waiter.ReadableEvents)
	var data bytes.Buffer
	_, err := s.Read(&data, tcpip.ReadOptions{})
	s.host.requireNoError(err)
	return data.String()
}

func (s socket) write(data string) {
	_, err := s.Write(bytes.NewBufferString(data), tcpip.WriteOptions{})
	s.host.requireNoError(err)
}
