package lneto

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/soypat/lneto"
	"github.com/soypat/lneto/tcp"

	"github.com/netseq/netseq/secureseq/syncookie"
)

// maxQueuedReplies bounds the memory that a flood can use between calls of Encapsulate.
const maxQueuedReplies = 64

// A CookieListener is an [lneto.StackNode] that answers every SYN with a cookie. Unlike a
// [tcp.Listener], it uses a connection only once the handshake is complete.
//
// lneto has no timestamps, SACK or ECN, so the SYN-ACK grants at most window scaling.
type CookieListener struct {
	port        uint16
	bufferSize  int
	responder   *syncookie.Responder
	acceptQueue chan *tcp.Conn
	nodeID      atomic.Uint32

	mu      sync.Mutex
	conns   map[netip.AddrPort]*tcp.Conn // by remote endpoint
	replies []reply
}

// A reply is a SYN-ACK or RST that has no connection.
type reply struct {
	remote  netip.AddrPort
	segment tcp.Segment
	options syncookie.Options
}

// NewCookieListener returns a listener whose connections have buffers of bufferSize bytes.
// Its accept queue holds backlog connections.
func NewCookieListener(port uint16, bufferSize, backlog int) *CookieListener {
	// lneto uses the smallest scale that can express its receive buffer's size.
	ownScale := uint8(min(bits.Len(uint(bufferSize>>16)), 14))
	return &CookieListener{
		port: port, bufferSize: bufferSize,
		responder:   syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: ownScale}),
		acceptQueue: make(chan *tcp.Conn, backlog),
		conns:       map[netip.AddrPort]*tcp.Conn{},
	}
}

// Accepted returns the accept queue.
func (l *CookieListener) Accepted() <-chan *tcp.Conn { return l.acceptQueue }

// LocalPort implements [lneto.StackNode].
func (l *CookieListener) LocalPort() uint16 { return l.port }

// Protocol implements [lneto.StackNode].
func (l *CookieListener) Protocol() uint64 { return uint64(lneto.IPProtoTCP) }

// ConnectionID implements [lneto.StackNode].
func (l *CookieListener) ConnectionID() *atomic.Uint32 { return &l.nodeID }

// Demux processes an IP packet whose TCP header is at tcpOffset.
func (l *CookieListener) Demux(packet []byte, tcpOffset int) error {
	frame, err := tcp.NewFrame(packet[tcpOffset:])
	if err != nil {
		return err
	}
	var validator lneto.Validator
	frame.ValidateExceptCRC(&validator)
	if err := validator.ErrPop(); err != nil {
		return err
	}
	if frame.DestinationPort() != l.port {
		return lneto.ErrMismatch
	}
	src, dst := sliceAddresses(packet)
	remoteAddr, _ := netip.AddrFromSlice(src)
	localAddr, _ := netip.AddrFromSlice(dst)
	local, remote := netip.AddrPortFrom(localAddr, l.port), netip.AddrPortFrom(remoteAddr, frame.SourcePort())

	l.mu.Lock()
	defer l.mu.Unlock()
	if conn := l.conns[remote]; conn != nil {
		if err := conn.Demux(packet, tcpOffset); !errors.Is(err, net.ErrClosed) {
			return err
		}
		delete(l.conns, remote)
		return nil // net.ErrClosed would unregister the listener
	}
	switch _, flags := frame.OffsetAndFlags(); flags & (tcp.FlagSYN | tcp.FlagACK | tcp.FlagRST) {
	case tcp.FlagSYN:
		return l.handleSYN(local, remote, frame)
	case tcp.FlagACK:
		return l.handleACK(local, remote, packet, frame)
	}
	return lneto.ErrPacketDrop
}

func (l *CookieListener) handleSYN(local, remote netip.AddrPort, frame tcp.Frame) error {
	syn := syncookie.SYNSegment{Seq: uint32(frame.Seq())}
	err := tcp.OptionCodec{}.ForEachOption(frame.Options(), func(kind tcp.OptionKind, data []byte) error {
		switch kind { // the codec has validated len(data)
		case tcp.OptMaxSegmentSize:
			syn.MSS = binary.BigEndian.Uint16(data)
		case tcp.OptWindowScale:
			syn.Options.HasWindowScale, syn.Options.WindowScale = true, data[0]
		case tcp.OptSACKPermitted:
			syn.Options.SACK = true // passed as offered, since the cookie retains a scale only with SACK
		}
		return nil
	})
	if err != nil {
		return err
	}
	synACK, err := l.responder.AnswerSYN(local, remote, syn, 0)
	if err != nil {
		return err
	}
	return l.queueReply(reply{remote, tcp.Segment{
		SEQ: tcp.Value(synACK.Seq), ACK: frame.Seq() + 1, Flags: tcp.FlagSYN | tcp.FlagACK, WND: tcp.Size(min(l.bufferSize, math.MaxUint16)),
	}, synACK.Options})
}

func (l *CookieListener) handleACK(local, remote netip.AddrPort, packet []byte, frame tcp.Frame) error {
	if len(l.acceptQueue) == cap(l.acceptQueue) {
		return lneto.ErrPacketDrop // before AcceptACK, so that the retransmission is not a replay
	}
	handshake, err := l.responder.AcceptACK(local, remote, syncookie.ACKSegment{Seq: uint32(frame.Seq()), Ack: uint32(frame.Ack())})
	var conn *tcp.Conn
	if err == nil {
		conn, err = l.createConn(packet, frame, handshake)
	}
	if err != nil {
		return errors.Join(err, l.queueReply(reply{remote: remote, segment: tcp.Segment{SEQ: frame.Ack(), Flags: tcp.FlagRST}}))
	}
	l.conns[remote] = conn
	l.acceptQueue <- conn
	return nil
}

// createConn returns the connection that ack, the segment in packet, completes. lneto can't create an
// established connection. So this gives a new one an equivalent SYN, discards its SYN-ACK, and gives it ack.
func (l *CookieListener) createConn(packet []byte, ack tcp.Frame, handshake syncookie.Handshake) (*tcp.Conn, error) {
	conn := new(tcp.Conn)
	if err := conn.Configure(tcp.ConnConfig{
		RxBuf: make([]byte, l.bufferSize), TxBuf: make([]byte, l.bufferSize), TxPacketQueueSize: 8,
		RWBackoff: func(uint) time.Duration { return time.Millisecond },
	}); err != nil {
		return nil, err
	}
	if err := conn.OpenListen(l.port, ack.Ack()-1); err != nil {
		return nil, err
	}
	tcpOffset := len(packet) - len(ack.RawData())
	scratch := slices.Concat(packet[:tcpOffset], make([]byte, maxHeaderLength))
	syn := tcp.Segment{SEQ: ack.Seq() - 1, Flags: tcp.FlagSYN, WND: tcp.Size(ack.WindowSize())}
	length := encodeHeader(scratch[tcpOffset:], ack.SourcePort(), l.port, syn, handshake.MSS, handshake.Options)
	if err := conn.Demux(scratch[:tcpOffset+length], tcpOffset); err != nil {
		return nil, err
	}
	if _, err := conn.Encapsulate(scratch, 0, tcpOffset); err != nil {
		return nil, err
	}
	return conn, conn.Demux(packet, tcpOffset)
}

func (l *CookieListener) queueReply(r reply) error {
	if len(l.replies) == maxQueuedReplies {
		return lneto.ErrPacketDrop
	}
	l.replies = append(l.replies, r)
	return nil
}

// Encapsulate writes the next segment at tcpOffset, and returns its length. Connections
// have priority over replies, so that a flood doesn't starve them.
func (l *CookieListener) Encapsulate(buffer []byte, ipOffset, tcpOffset int) (int, error) {
	if ipOffset < 0 || len(buffer)-tcpOffset < maxHeaderLength {
		return 0, lneto.ErrShortBuffer
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for remote, conn := range l.conns {
		if length, err := conn.Encapsulate(buffer, ipOffset, tcpOffset); err != nil {
			delete(l.conns, remote) // it has closed, though its owner may still read buffered data
		} else if length > 0 {
			return length, nil
		}
	}
	if len(l.replies) == 0 {
		return 0, nil
	}
	r := l.replies[0]
	l.replies = slices.Delete(l.replies, 0, 1)
	_, dst := sliceAddresses(buffer[ipOffset:])
	copy(dst, r.remote.Addr().AsSlice())
	ownMSS := uint16(min(len(buffer)-tcpOffset-minHeaderLength, math.MaxUint16))
	return encodeHeader(buffer[tcpOffset:], l.port, r.remote.Port(), r.segment, ownMSS, r.options), nil
}
