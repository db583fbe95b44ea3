package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

type cookieCounters struct{ sent, received, invalid, passiveOpens uint64 }

func (h *host) readCookieCounters() cookieCounters {
	h.processQueuedSegments()
	stats := h.stack.Stats().TCP
	return cookieCounters{
		sent:         stats.ListenOverflowSynCookieSent.Value(),
		received:     stats.ListenOverflowSynCookieRcvd.Value(),
		invalid:      stats.ListenOverflowInvalidSynCookieRcvd.Value(),
		passiveOpens: stats.PassiveConnectionOpenings.Value(),
	}
}

func TestForwarderCountersMatchListener(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		var expected cookieCounters
		assertCounters := func(after string) {
			t.Helper()
			assert.Equal(t, expected, s.readCookieCounters(), "after %s", after)
		}
		assertCounters("no cookies")

		var requests []segment
		for port := range uint16(5) {
			requests = append(requests, s.exchangeSYN(newSYN(50000+port)).newReply(ack, "hello"))
		}
		expected.sent = 5
		assertCounters("5 SYNs")

		for _, request := range requests[:3] {
			s.requireAccepted(request).Abort()
		}
		expected.received, expected.passiveOpens = 3, 3
		assertCounters("3 valid ACKs")

		spoofedACK := requests[3]
		for range 100 {
			spoofedACK.ack++
			s.requireRejected(spoofedACK)
		}
		expected.invalid = 100
		assertCounters("100 invalid ACKs")

		s.requireRejected(requests[0])
		expected.invalid++
		assertCounters("a replayed cookie")

		for _, other := range []segment{{flags: rst | ack}, {flags: syn | ack}, {flags: fin}} {
			other.localPort, other.peerPort = serverPort, 51000
			s.injectSegment(other)
		}
		assertCounters("segments that can't acknowledge a cookie")

		s.stopCookies()
		for port := range uint16(2) {
			s.requireAccepted(s.exchangeSYN(newSYN(52000+port)).newReply(ack, "hello"))
		}
		expected.passiveOpens += 2
		assertCounters("2 handshakes without cookies")

		s.injectSegment(s.exchangeSYN(newSYN(53000)).newReply(rst, ""))
		assertCounters("a failed handshake")

		// As upstream, a half-open connection counts no cookie, whether valid or not.
		s.exchangeSYN(newSYN(spoofedACK.peerPort))
		s.requireRejected(spoofedACK)
		s.requireAccepted(requests[3])
		expected.passiveOpens++
		assertCounters("an adopted cookie")
	})
}

// An idle server rejects ACKs without hashing them, but must still count them.
func TestInvalidACKsAreCountedBeforeFirstCookie(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		for i := range uint32(100) {
			s.requireRejected(segment{localPort: serverPort, peerPort: 50000, flags: ack, ack: i})
		}
		assert.Equal(t, cookieCounters{invalid: 100}, s.readCookieCounters())
	})
}
