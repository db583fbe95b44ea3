package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/faketime"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// .ci/gvisor also shows that this fails on upstream gVisor before 20261203.
func TestLostFirstBytesAreNotSkipped(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		h := newHost(t, f, stack.Options{})
		h.setAlwaysUseCookies(true)
		listener := h.listen(10)

		// The final ACK and "he" are lost.
		synACK := h.exchangeSYN(newSYN(50000))
		laterSegment := synACK.newReply(ack, "llo")
		laterSegment.seq += 2
		h.injectSegment(laterSegment)
		if !h.readSegment().flags.Contains(rst) {
			t.Fatalf("the server read %q", listener.accept().read())
		}

		h.injectSegment(synACK.newReply(ack, "hello"))
		assert.Equal(t, "hello", listener.accept().read())
	})
}

func TestCookieEncodesClientMSS(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		serverMSS := uint16(mtu - len(newHost(t, f, stack.Options{}).encodePacket(segment{})) + 20) // the MTU minus the headers, without options
		for offered, encoded := range map[uint16]int{1: 216, 512: 216, 536: 536, 1200: 1140, 1380: 1340, 1460: 1460, 65495: 8940} {
			h := newHost(t, f, stack.Options{Clock: faketime.NewManualClock()})
			h.setAlwaysUseCookies(true)
			listener := h.listen(10)
			clientSYN := newSYN(50000)
			clientSYN.mss, clientSYN.sack = offered, false // gVisor reserves space in each segment for SACK blocks
			synACK := h.exchangeSYN(clientSYN)
			assert.Equal(t, serverMSS, synACK.mss, "the SYN-ACK advertises the host's own MSS")

			h.injectSegment(synACK.newReply(ack, ""))
			listener.accept().write(strings.Repeat("x", 2*mtu))
			const timestampOptionSize = 12
			assert.Equal(t, encoded-timestampOptionSize, len(h.readSegment().data), "offered %d", offered)
		}
	})
}

func TestIdleListenerRejectsValidCookie(t *testing.T) {
	sameKeyHost, h := newSeededHost(t, v4, 1), newSeededHost(t, v4, 1)
	sameKeyHost.setAlwaysUseCookies(true)
	sameKeyHost.listen(10)
	spoofedACK := sameKeyHost.exchangeSYN(newSYN(50000)).newReply(ack, "hello")

	listener := h.listen(1)
	h.injectSegment(spoofedACK)
	require.Equal(t, header.TCPFlagRst, h.readSegment().flags)

	// The cookie is valid: the listener accepts it once the backlog has overflowed.
	h.exchangeSYN(newSYN(50001))
	h.exchangeSYN(newSYN(50002))
	h.injectSegment(spoofedACK)
	assert.Equal(t, "hello", listener.accept().read())
}

// The next listener may have another window scale, so it must reject the previous listener's cookies.
func TestCookiesBelongToOneListener(t *testing.T) {
	h := newHost(t, v4, stack.Options{})
	h.setAlwaysUseCookies(true)
	first := h.listen(10)
	cookie := h.exchangeSYN(newSYN(50000))
	first.Close()

	h.listen(10)
	h.exchangeSYN(newSYN(50001))
	h.injectSegment(cookie.newReply(ack, ""))
	assert.Equal(t, rst, h.readSegment().flags)
}

func TestCookieLifetimeBoundaries(t *testing.T) {
	// A cookie expires at the end of the next period, less the allowance for clock skew between hosts.
	const period, skewAllowance = time.Duration(1 << 37), 2 * time.Second
	const expiry = 3*period - skewAllowance
	for name, sentAt := range map[string]time.Duration{"273 s": period, "135 s": 2*period - 1} {
		t.Run(name, func(t *testing.T) {
			forEachServer(t, func(t *testing.T, s cookieServer) {
				s.stopCookies()
				s.advanceClockTo(sentAt - floodStartDuration)
				s.startCookies()
				s.advanceClockTo(sentAt)
				first, second := s.exchangeSYN(newSYN(50000)), s.exchangeSYN(newSYN(50001))
				s.stopCookies()

				s.advanceClockTo(expiry - 1)
				s.requireAccepted(first.newReply(ack, "hello")).Abort()
				s.advanceClockTo(expiry)
				s.requireRejected(second.newReply(ack, "hello"))
			})
		})
	}
}

// The client retransmits a segment that the listener drops, so the drop must not mark the cookie as used.
func TestACKDroppedAtFullAcceptQueueIsAcceptedLater(t *testing.T) {
	for _, test := range []struct {
		name               string
		halfOpen, timesOut bool
	}{
		{name: "LISTEN"},
		{name: "SYN-RECEIVED", halfOpen: true},
		{name: "SYN-RECEIVED, which times out", halfOpen: true, timesOut: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			forEachFamily(t, func(t *testing.T, f family) {
				s := newCookieListener(t, f)
				request := s.exchangeSYN(newSYN(50000)).newReply(ack, "hello")
				if test.halfOpen {
					s.stopCookies()
					s.exchangeSYN(newSYN(50000))
					s.startCookies()
				}
				for port := range uint16(cookieListenerBacklog) {
					s.injectSegment(s.exchangeSYN(newSYN(51000+port)).newReply(ack, ""))
				}
				s.processQueuedSegments()
				s.requireDropped(request)
				s.requireDropped(request)
				if test.timesOut {
					s.clock.Advance(130 * time.Second)
					require.Empty(t, s.listHalfOpenEndpoints())
				}

				for range cookieListenerBacklog {
					s.accept()
				}
				s.requireAccepted(request).Abort()
				s.requireRejected(request)
			})
		})
	}
}
