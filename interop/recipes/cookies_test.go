package recipes

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// The server's own parameters.
const (
	ownMSS    = 1400
	ownScale  = 5
	ownWindow = 1 << 20
)

// A segment is a parsed TCP segment.
type segment struct {
	Src, Dst                netip.AddrPort
	SYN, ACK, RST, ECE, CWR bool
	Seq, Ack                uint32
	Window                  uint16

	MSS            uint16 // 0 if the option is absent
	HasWindowScale bool
	WindowScale    uint8
	SACKPermitted  bool
	HasTimestamp   bool
	TSVal, TSEcr   uint32

	Payload string
}

// A connection is the server's state after a handshake.
type connection struct {
	SndNxt, RcvNxt          uint32
	SendMSS                 uint16
	SendScale, ReceiveScale uint8 // RFC 7323's Snd.Wind.Shift and Rcv.Wind.Shift
	SACK, ECN, Timestamps   bool
	TSOffset, TSRecent      uint32
}

// A listener is the part of a stack that the recipe in listener_test.go calls.
type listener struct {
	generator   *secureseq.Generator
	responder   *syncookie.Responder
	clockMillis uint32
	backlog     int
	acceptQueue []connection
	output      []segment
}

func newListener() *listener {
	responder := syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: ownScale})
	return &listener{generator: new(secureseq.Generator), responder: responder, clockMillis: 123_456, backlog: 1}
}

func (l *listener) nowMillis() uint32 { return l.clockMillis }

func (l *listener) isAcceptQueueFull() bool { return len(l.acceptQueue) >= l.backlog }

func (l *listener) send(s segment) error {
	l.output = append(l.output, s)
	return nil
}

func (l *listener) establish(conn connection, _ segment) error {
	l.acceptQueue = append(l.acceptQueue, conn)
	return nil
}

// takeOutput returns the only segment that l has sent since the previous call.
func (l *listener) takeOutput(t *testing.T) segment {
	t.Helper()
	require.Len(t, l.output, 1)
	s := l.output[0]
	l.output = nil
	return s
}

// startHandshake passes l a SYN with clientMSS, and returns the client's final ACK.
func (l *listener) startHandshake(t *testing.T, clientMSS uint16) segment {
	require.NoError(t, l.handleSYN(segment{Src: remote, Dst: local, SYN: true, Seq: 1000, MSS: clientMSS}))
	synACK := l.takeOutput(t)
	assert.EqualValues(t, ownMSS, synACK.MSS)
	return segment{Src: remote, Dst: local, ACK: true, Seq: synACK.Ack, Ack: synACK.Seq + 1}
}

func TestSendMSSIsLimitedByBothEndpoints(t *testing.T) {
	for clientMSS, expected := range map[uint16]uint16{0: 536, 200: 216, 1240: 1220, 1460: ownMSS, 8960: ownMSS} {
		l := newListener()
		require.NoError(t, l.handleACK(l.startHandshake(t, clientMSS)))
		require.Len(t, l.acceptQueue, 1)
		assert.Equal(t, expected, l.acceptQueue[0].SendMSS)
	}
}

func TestECNNeedsBothFlags(t *testing.T) {
	for flags := range 4 {
		l := newListener()
		require.NoError(t, l.handleSYN(segment{Src: remote, Dst: local, SYN: true, ECE: flags&1 != 0, CWR: flags&2 != 0, HasTimestamp: true}))
		assert.Equal(t, flags == 3, l.takeOutput(t).ECE)
	}
}

func TestACKThatIsDroppedForAFullQueueIsAcceptedLater(t *testing.T) {
	l := newListener()
	ack := l.startHandshake(t, 1460)
	l.backlog = 0
	require.NoError(t, l.handleACK(ack))
	assert.Empty(t, l.acceptQueue)
	l.backlog = 1
	require.NoError(t, l.handleACK(ack))
	assert.Len(t, l.acceptQueue, 1)
	assert.Empty(t, l.output)
}

func TestInvalidAndReplayedACKsAreReset(t *testing.T) {
	l := newListener()
	ack := l.startHandshake(t, 1460)
	require.NoError(t, l.handleACK(ack))
	l.acceptQueue = nil // the connection has closed

	invalid := ack
	invalid.Ack += 1 << 20
	for _, rejected := range []segment{invalid, ack} {
		require.NoError(t, l.handleACK(rejected))
		assert.Equal(t, segment{Src: local, Dst: remote, RST: true, Seq: rejected.Ack}, l.takeOutput(t))
		assert.Empty(t, l.acceptQueue)
	}
}
