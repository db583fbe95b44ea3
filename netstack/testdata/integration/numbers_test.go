package integration

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/faketime"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/siphash"
)

func TestBidirectionalTransfer(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		for _, cookies := range []tcpip.TCPAlwaysUseSynCookies{false, true} {
			t.Run(fmt.Sprint("cookies=", cookies), func(t *testing.T) {
				server, client := newHost(t, f, stack.Options{}), newHost(t, f.swapAddresses(), stack.Options{})
				connectHosts(server, client)
				server.setAlwaysUseCookies(cookies)
				listener := server.listen(10)
				dialed := client.dial()
				accepted := listener.accept()
				dialed.waitForEvents(waiter.WritableEvents)

				a, b := gonet.NewTCPConn(dialed.queue, dialed), gonet.NewTCPConn(accepted.queue, accepted)
				assertTransfer(t, a, b, 1)
				assertTransfer(t, b, a, 2)
				assert.EqualValues(t, cookies, server.stack.Stats().TCP.ListenOverflowSynCookieRcvd.Value() == 1)
			})
		}
	})
}

func assertTransfer(t *testing.T, from, to net.Conn, seed byte) {
	expected, actual := make([]byte, 1<<20), make([]byte, 1<<20)
	rand.NewChaCha8([32]byte{seed}).Read(expected)
	go from.Write(expected)
	to.SetReadDeadline(time.Now().Add(waitTimeout))
	_, err := io.ReadFull(to, actual)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(expected, actual), "the received bytes differ from those sent")
}

// A seededHost has a manual clock and a seeded SecureRNG, and records the keys that it generates.
type seededHost struct {
	*host
	clock  *faketime.ManualClock
	random *rand.ChaCha8
	keys   []siphash.Key // for ISNs, for gVisor's own timestamps and for ports, in that order
}

func newSeededHost(t *testing.T, f family, seed byte) *seededHost {
	s := &seededHost{clock: faketime.NewManualClock(), random: rand.NewChaCha8([32]byte{seed})}
	s.host = newHost(t, f, stack.Options{Clock: reversedWallClock{s.clock}, SecureRNG: s})
	s.clock.Advance(time.Hour)
	return s
}

// A reversedWallClock has a wall clock that runs backwards. netseq must use the monotonic
// clock, since a wall clock can step back and a checkpoint doesn't restore it.
type reversedWallClock struct{ *faketime.ManualClock }

func (c reversedWallClock) Now() time.Time { return time.Unix(1e9, -c.ManualClock.Now().UnixNano()) }

func (s *seededHost) Read(b []byte) (int, error) {
	s.random.Read(b)
	if len(b) == 16 {
		s.keys = append(s.keys, siphash.KeyFromBytes([16]byte(b)))
	}
	return len(b), nil
}

func (h *host) getAddrPorts(s segment) (local, peer netip.AddrPort) {
	return netip.AddrPortFrom(h.local, s.localPort), netip.AddrPortFrom(h.peer, s.peerPort)
}

// computeExpectedNumbers returns the sequence number and the timestamp that the library gives s's connection now.
func (h *seededHost) computeExpectedNumbers(s segment) (seq, tsVal uint32) {
	isn, err := secureseq.New(secureseq.Config{Key: h.keys[0], Now: h.clock.Now}).TCP(h.getAddrPorts(s))
	require.NoError(h, err)
	return isn.Seq, isn.TSOffset + uint32(h.clock.Now().UnixMilli())
}

func (h *seededHost) assertNetseqNumbers(s segment) {
	h.Helper()
	seq, tsVal := h.computeExpectedNumbers(s)
	assert.Equal(h, seq, s.seq, "the ISN")
	assert.Equal(h, tsVal, s.tsVal, "the timestamp")
}

func TestStackUsesNetseqNumbers(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		t.Run("dial and bind", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			h.dial()
			first := h.readSegment()
			h.assertNetseqNumbers(first)
			bound := h.newSocket()
			h.requireNoError(bound.Bind(tcpip.FullAddress{}))

			require.Len(t, h.keys, 3)
			low, high := h.stack.PortRange()
			picker, err := ephemeral.NewPicker(ephemeral.Config{Generator: secureseq.New(secureseq.Config{Key: h.keys[2], Now: h.clock.Now})})
			require.NoError(t, err)
			require.NoError(t, picker.SetRange(low, high))
			reserveAny := func(uint16) (bool, error) { return true, nil }
			port, _ := picker.Pick(f.local, netip.AddrPortFrom(f.peer, serverPort), reserveAny)
			assert.Equal(t, port, first.localPort)
			port, _ = picker.PickUnconnected(reserveAny)
			assert.Equal(t, port, bound.localPort())
		})
		t.Run("listener", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			h.listen(10)
			h.assertNetseqNumbers(h.exchangeSYN(newSYN(50000)))
		})
		t.Run("forwarder", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			done := make(chan tcpip.Error)
			h.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(h.stack, 0, 10, func(r *tcp.ForwarderRequest) {
				_, err := r.CreateEndpoint(new(waiter.Queue))
				r.Complete(false)
				done <- err
			}).HandlePacket)
			synACK := h.exchangeSYN(newSYN(50000))
			h.assertNetseqNumbers(synACK)
			h.injectSegment(synACK.newReply(ack, ""))
			h.requireNoError(<-done)
		})
		t.Run("cookie", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			h.setAlwaysUseCookies(true)
			listener := h.listen(10)
			clientSYN := newSYN(50000)
			synACK := h.exchangeSYN(clientSYN)
			const mssIndex, period = 6, 1 << 37
			assert.EqualValues(t, (time.Hour/period*8+mssIndex)%16, synACK.seq%16, "the counter and the MSS index")

			// The connection's timestamps continue from the SYN-ACK's.
			h.injectSegment(synACK.newReply(ack, ""))
			listener.accept().write("hello")
			_, tsVal := h.computeExpectedNumbers(clientSYN)
			assert.LessOrEqual(t, tsVal-synACK.tsVal, uint32(64))
			assert.Equal(t, tsVal, h.readSegment().tsVal)

			h.clock.Advance(period)
			assert.Equal(t, synACK.seq%16^8, h.exchangeSYN(newSYN(50001)).seq%16, "the counter in the next period")
		})
	})
}

func TestSeededRunsAreReproducible(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		run := func(seed byte) (sent []segment) {
			h := newSeededHost(t, f, seed)
			h.listen(100)
			for i := range uint16(10) {
				h.setAlwaysUseCookies(i%2 == 0)
				h.dial()
				sent = append(sent, h.readSegment(), h.exchangeSYN(newSYN(50000+i)))
				h.clock.Advance(time.Millisecond)
			}
			return sent
		}
		first, other := run(1), run(2)
		assert.Equal(t, first, run(1))
		for i := range first {
			assert.NotEqual(t, first[i].seq, other[i].seq)
			assert.NotEqual(t, first[i].tsVal, other[i].tsVal)
		}
	})
}

// closeActively leaves s in TIME-WAIT, and returns the FIN that it sent.
func (h *host) closeActively(s socket) segment {
	h.requireNoError(s.Shutdown(tcpip.ShutdownWrite))
	last := h.readSegmentWithFlags(fin)
	h.injectSegment(last.newReply(fin|ack, ""))
	s.waitForState(tcp.StateTimeWait)
	return last
}

// A peer treats a tuple's new SYN as an old duplicate unless its ISN and timestamp have increased.
func TestTupleReuseFromTimeWait(t *testing.T) {
	assertIncreased := func(t *testing.T, last, next segment) {
		assert.Equal(t, last.localPort, next.localPort)
		assert.Positive(t, int32(next.seq-last.seq))
		assert.Less(t, next.seq-last.seq, uint32(1<<25))
		assert.EqualValues(t, 2000, next.tsVal-last.tsVal)
	}
	forEachFamily(t, func(t *testing.T, f family) {
		t.Run("active open", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			h.requireNoError(h.stack.SetPortRange(40000, 40000))
			s := h.dial()
			h.injectSegment(h.readSegment().newReply(syn|ack, ""))
			s.waitForEvents(waiter.WritableEvents)
			last := h.closeActively(s)
			h.clock.Advance(2 * time.Second)
			assert.Equal(t, &tcpip.ErrNoPortAvailable{}, h.newSocket().connect())

			reuse := tcpip.TCPTimeWaitReuseGlobal
			h.setTCPOption(&reuse)
			h.dial()
			assertIncreased(t, last, h.readSegmentWithFlags(syn))
		})
		t.Run("passive open", func(t *testing.T) {
			h := newSeededHost(t, f, 1)
			listener := h.listen(10)
			clientSYN := newSYN(50000)
			h.injectSegment(h.exchangeSYN(clientSYN).newReply(ack, ""))
			last := h.closeActively(listener.accept())
			h.clock.Advance(2 * time.Second)
			clientSYN.seq += 1 << 20
			assertIncreased(t, last, h.exchangeSYN(clientSYN))
		})
	})
}
