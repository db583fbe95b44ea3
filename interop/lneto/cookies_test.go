package lneto

import (
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"testing"

	"github.com/soypat/lneto"
	"github.com/soypat/lneto/tcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/netseq/netseq/secureseq/syncookie"
)

const clientISN = 1000

var serverAddr4, clientAddr4 = netip.AddrFrom4([4]byte{192, 0, 2, 2}), netip.AddrFrom4([4]byte{192, 0, 2, 1})

// injectSegment passes l an IPv4 segment from clientPort. The length of options must be a multiple of 4.
func injectSegment(l *CookieListener, clientPort uint16, fields header.TCPFields, options []byte, payload string) error {
	ip, tcpHeader := make(header.IPv4, header.IPv4MinimumSize), make(header.TCP, header.TCPMinimumSize)
	ip.Encode(&header.IPv4Fields{SrcAddr: clientAddr4, DstAddr: serverAddr4})
	fields.SrcPort, fields.DstPort, fields.DataOffset = clientPort, l.LocalPort(), uint8(len(tcpHeader)+len(options))
	tcpHeader.Encode(&fields)
	return l.Demux(slices.Concat([]byte(ip), tcpHeader, options, []byte(payload)), len(ip))
}

// readSegment returns l's next IPv4 segment, which is empty if l has none.
func readSegment(t *testing.T, l *CookieListener) header.TCP {
	packet := make(header.IPv4, 1500)
	packet.Encode(&header.IPv4Fields{SrcAddr: serverAddr4})
	length, err := l.Encapsulate(packet, 0, header.IPv4MinimumSize)
	require.NoError(t, err)
	return header.TCP(packet[header.IPv4MinimumSize:][:length])
}

// startHandshake sends a SYN with options, and returns the SYN-ACK and the final ACK's fields.
func startHandshake(t *testing.T, l *CookieListener, clientPort uint16, options []byte) (synACK header.TCP, ack header.TCPFields) {
	require.NoError(t, injectSegment(l, clientPort, header.TCPFields{SeqNum: clientISN, Flags: header.TCPFlagSyn}, options, ""))
	synACK = readSegment(t, l)
	return synACK, header.TCPFields{SeqNum: synACK.AckNumber(), AckNum: synACK.SequenceNumber() + 1, Flags: header.TCPFlagAck, WindowSize: 100}
}

func requireText(t *testing.T, conn *tcp.Conn, expected string) {
	require.Equal(t, len(expected), conn.BufferedInput())
	received := make([]byte, len(expected))
	_, err := io.ReadFull(conn, received)
	require.NoError(t, err)
	require.Equal(t, expected, string(received))
}

func TestLnetoClientConnectsToCookieListener(t *testing.T) {
	for name, addresses := range familyAddresses {
		t.Run(name, func(t *testing.T) {
			serverAddr := netip.MustParseAddrPort(addresses[1])
			listener, outgoing := NewCookieListener(serverAddr.Port(), 2048, 1), newConn(t)
			require.NoError(t, outgoing.OpenActive(50_000, serverAddr, clientISN))
			client, server := newStack(t, netip.MustParseAddr(addresses[0]), outgoing), newStack(t, serverAddr.Addr(), listener)

			transferPacket(t, client, server)
			transferPacket(t, server, client)
			require.Empty(t, listener.conns, "a SYN creates no connection")
			transferPacket(t, client, server)
			require.Len(t, listener.Accepted(), 1)
			incoming := <-listener.Accepted()

			transferText := func(text string, writer *tcp.Conn, from, to lneto.StackNode, reader *tcp.Conn) {
				_, err := io.WriteString(writer, text)
				require.NoError(t, err)
				transferPacket(t, from, to)
				requireText(t, reader, text)
			}
			transferText("ping", outgoing, client, server, incoming)
			transferText("pong", incoming, server, client, outgoing)
		})
	}
}

func TestConnectionHasTheOptionsOfItsSYNACK(t *testing.T) {
	const clientMSS, retainedMSS = 1360, 1340
	for _, c := range []struct {
		bufferSize, clientScale  int
		serverScale, clientShift int // serverScale is -1 if the SYN-ACK must not grant scaling
	}{
		{65_535, 8, 0, 8}, {65_536, 8, 1, 8}, {1 << 20, 7, 5, 7}, {1 << 20, 10, -1, 0},
	} {
		l := NewCookieListener(443, c.bufferSize, 1)
		options := binary.BigEndian.AppendUint16([]byte{header.TCPOptionMSS, 4}, clientMSS)
		options = append(options, header.TCPOptionWS, 3, byte(c.clientScale), header.TCPOptionSACKPermitted, 2, 0, 0, 0)
		synACK, ack := startHandshake(t, l, 50_000, options)
		assert.Equal(t, header.TCPSynOptions{MSS: 1460, WS: c.serverScale}, header.ParseSynOptions(synACK.Options(), true))

		ack.WindowSize = 2000
		require.NoError(t, injectSegment(l, 50_000, ack, nil, "request"))
		conn := <-l.Accepted()
		requireText(t, conn, "request")
		assert.EqualValues(t, 2000<<c.clientShift, conn.InternalHandler().ControlBlock().MaxInFlightData(), "%+v", c)

		_, err := conn.Write(make([]byte, 2000))
		require.NoError(t, err)
		data := readSegment(t, l)
		assert.Len(t, data.Payload(), retainedMSS)
		assert.Equal(t, ack.AckNum, data.SequenceNumber())
		assert.EqualValues(t, min(c.bufferSize>>max(c.serverScale, 0), 65_535), data.WindowSize(), "%+v", c)
	}
}

func TestFloodCreatesNoConnections(t *testing.T) {
	l := NewCookieListener(443, 2048, 1)
	_, ack := startHandshake(t, l, 50_000, nil)
	for i := range uint16(1000) {
		injectSegment(l, 1+i, header.TCPFields{Flags: header.TCPFlagSyn}, nil, "")
	}
	assert.Empty(t, l.conns)
	assert.Len(t, l.replies, maxQueuedReplies)
	require.NoError(t, injectSegment(l, 50_000, ack, nil, ""))
	assert.Len(t, l.Accepted(), 1)
}

func TestFullQueueAndRejectedACKs(t *testing.T) {
	l := NewCookieListener(443, 2048, 1)
	_, firstACK := startHandshake(t, l, 50_000, nil)
	_, secondACK := startHandshake(t, l, 50_001, nil)
	require.NoError(t, injectSegment(l, 50_000, firstACK, nil, ""))
	require.ErrorIs(t, injectSegment(l, 50_001, secondACK, nil, ""), lneto.ErrPacketDrop)
	(<-l.Accepted()).Abort()
	require.Empty(t, readSegment(t, l), "a full queue resets no client")

	for clientPort, expected := range map[uint16]error{50_000: syncookie.ErrReplayedCookie, 50_002: syncookie.ErrInvalidCookie} {
		require.ErrorIs(t, injectSegment(l, clientPort, firstACK, nil, ""), expected)
		rst := readSegment(t, l)
		assert.Equal(t, header.TCPFlagRst, rst.Flags())
		assert.Equal(t, firstACK.AckNum, rst.SequenceNumber())
		assert.Equal(t, clientPort, rst.DestinationPort())
	}
	require.NoError(t, injectSegment(l, 50_001, secondACK, nil, ""), "the retransmitted ACK")
	assert.Len(t, l.Accepted(), 1)
}

func TestMalformedOptionsAreRejected(t *testing.T) {
	l := NewCookieListener(443, 2048, 1)
	for _, options := range [][]byte{{header.TCPOptionMSS, 2, 0, 0}, {header.TCPOptionWS, 2, 0, 0}, {header.TCPOptionMSS, 40, 0, 0}} {
		assert.Error(t, injectSegment(l, 50_000, header.TCPFields{Flags: header.TCPFlagSyn}, options, ""))
	}
	assert.Empty(t, readSegment(t, l))
}
