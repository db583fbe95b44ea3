package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// closePassively closes conn after its peer, whose only data was in request. That leaves no TIME-WAIT state.
func (h *host) closePassively(conn socket, request segment) {
	peerFIN := request
	peerFIN.flags, peerFIN.seq, peerFIN.data = fin|ack, request.seq+uint32(len(request.data)), ""
	h.injectSegment(peerFIN)
	conn.waitForState(tcp.StateCloseWait)
	conn.Close()
	h.injectSegment(h.readSegmentWithFlags(fin).newReply(ack, ""))
	conn.waitForState(tcp.StateClose)
}

func TestReplayedRequestIsRejected(t *testing.T) {
	for _, test := range []struct {
		name             string
		adopt, replaySYN bool
	}{
		{name: "cookie"},
		{name: "adopted cookie", adopt: true},
		{name: "cookie, with its SYN", replaySYN: true},
		{name: "adopted cookie, with its SYN", adopt: true, replaySYN: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			forEachServer(t, func(t *testing.T, s cookieServer) {
				request := s.exchangeSYN(newSYN(50000)).newReply(ack, "hello")
				s.stopCookies()
				if test.adopt {
					s.exchangeSYN(newSYN(50000))
				}
				s.closePassively(s.requireAccepted(request), request)

				if test.replaySYN {
					s.exchangeSYN(newSYN(50000))
				}
				s.requireRejected(request)
				assert.Zero(t, s.stack.Stats().TCP.CurrentEstablished.Value())
			})
		})
	}
}

func TestPendingRequestDoesNotAdoptUsedCookie(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f := newFloodedForwarder(t, fam)
		request := f.exchangeSYN(newSYN(50000)).newReply(ack, "hello")
		f.injectSegment(request)
		conn := f.accept()
		assert.Equal(t, "hello", conn.read())
		f.closePassively(conn, request)
		f.endFlood()

		f.injectSegment(newSYN(50000))
		r := receiveOrFail(t, f.requests)
		f.injectSegment(request)
		go f.completeRequest(r)
		f.readSegmentWithFlags(syn | ack)
		f.requireRejected(request)
	})
}

func TestReusedTupleWithNewISNIsAccepted(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		clientSYN := newSYN(50000)
		for range 3 {
			request := s.exchangeSYN(clientSYN).newReply(ack, "hello")
			s.closePassively(s.requireAccepted(request), request)
			clientSYN.seq++
		}
	})
}
