package integration

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/faketime"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	maxInFlight    = 128
	maxSpoofedPort = 10000 // SYNs from ports up to this one count as spoofed
)

// A forwarder accepts every spoofed SYN, and sends its other requests to the test.
type forwarder struct {
	*host
	*tcp.Forwarder
	clock           *faketime.ManualClock // nil for the system clock
	spoofedHandlers sync.WaitGroup
	requests        chan *tcp.ForwarderRequest
	accepting       atomic.Bool // handlers create their endpoints immediately, and send them to accepted
	accepted        chan socket
}

func newForwarderWithoutCookies(t *testing.T, fam family, clock *faketime.ManualClock) *forwarder {
	var o stack.Options
	if clock != nil {
		o.Clock = clock
	}
	f := &forwarder{host: newHost(t, fam, o), clock: clock, requests: make(chan *tcp.ForwarderRequest, maxInFlight), accepted: make(chan socket, maxInFlight)}
	f.Forwarder = tcp.NewForwarder(f.host.stack, 0, maxInFlight, func(r *tcp.ForwarderRequest) {
		switch {
		case getRemoteEndpoint(r.ID()).Port() <= maxSpoofedPort:
			r.CreateEndpoint(new(waiter.Queue))
			r.Complete(false)
			f.spoofedHandlers.Done()
		case f.accepting.Load():
			if s, err := f.completeRequest(r); err == nil {
				f.accepted <- s
			}
		default:
			f.requests <- r
		}
	})
	f.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, f.HandlePacket)
	return f
}

// enableCookies goes through an interface so that this package also compiles with upstream gVisor.
func enableCookies(f *tcp.Forwarder) { any(f).(interface{ EnableCookies() }).EnableCookies() }

func newForwarder(t *testing.T, fam family, clock *faketime.ManualClock) *forwarder {
	f := newForwarderWithoutCookies(t, fam, clock)
	enableCookies(f.Forwarder)
	return f
}

// fillWithSpoofedSYNs opens maxInFlight half-open connections, and waits until they count as old.
func (f *forwarder) fillWithSpoofedSYNs(firstPort uint16) {
	f.spoofedHandlers.Add(maxInFlight)
	for port := range uint16(maxInFlight) {
		f.injectSegment(newSYN(firstPort + port))
	}
	for answered := 0; answered < maxInFlight; {
		if f.readSegment().peerPort >= firstPort {
			answered++
		}
	}
	if f.clock == nil {
		time.Sleep(1100 * time.Millisecond)
	} else {
		f.clock.Advance(time.Second)
	}
	f.link.Drain()
}

func (f *forwarder) startFlood() {
	f.fillWithSpoofedSYNs(1)
	f.fillWithSpoofedSYNs(1 + maxInFlight)
}

// endFlood aborts the half-open connections, and waits for the spoofed SYNs' handlers.
func (f *forwarder) endFlood() {
	f.abortHalfOpenEndpoints()
	f.spoofedHandlers.Wait()
	f.link.Drain()
}

func (h *host) listHalfOpenEndpoints() []stack.TransportEndpoint {
	return slices.DeleteFunc(h.stack.RegisteredEndpoints(), func(e stack.TransportEndpoint) bool {
		return tcp.EndpointState(e.(tcpip.Endpoint).State()) != tcp.StateSynRecv
	})
}

func (h *host) abortHalfOpenEndpoints() {
	for _, e := range h.listHalfOpenEndpoints() {
		e.Abort()
	}
}

func (f *forwarder) completeRequest(r *tcp.ForwarderRequest) (socket, tcpip.Error) {
	defer r.Complete(false)
	queue := new(waiter.Queue)
	e, err := r.CreateEndpoint(queue)
	return socket{e, f.host, queue}, err
}

func receiveOrFail[T any](t testing.TB, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-time.After(waitTimeout):
		t.Fatal("timeout waiting for a handler")
	}
	return value
}

func (f *forwarder) accept() socket {
	if f.accepting.Load() {
		return receiveOrFail(f, f.accepted)
	}
	s, err := f.completeRequest(receiveOrFail(f, f.requests))
	f.requireNoError(err)
	return s
}

// connectByCookie opens a connection by cookie, and returns the SYN-ACK and the handler's request.
func (f *forwarder) connectByCookie(port uint16) (segment, *tcp.ForwarderRequest) {
	synACK := f.exchangeSYN(newSYN(port))
	f.injectSegment(synACK.newReply(ack, ""))
	r := receiveOrFail(f, f.requests)
	require.Equal(f, port, getRemoteEndpoint(r.ID()).Port(), "remote port of the request")
	return synACK, r
}

func newFloodedForwarder(t *testing.T, fam family) *forwarder {
	f := newForwarder(t, fam, faketime.NewManualClock())
	f.startFlood()
	return f
}

// A cookieServer is a listener or a forwarder on a manual clock. It answers SYNs with cookies at first.
type cookieServer struct {
	*host
	clock                     *faketime.ManualClock
	accept                    func() socket
	startCookies, stopCookies func()
	handlePacket              func(stack.TransportEndpointID, *stack.PacketBuffer) // TCP's entry point
}

const (
	cookieListenerBacklog = 10
	floodStartDuration    = 2 * time.Second // how far a forwarder's startCookies advances the clock
)

// A packetQueuer is gVisor's unexported TCP protocol.
type packetQueuer interface {
	QueuePacket(stack.TransportEndpoint, stack.TransportEndpointID, *stack.PacketBuffer)
}

func newCookieListener(t *testing.T, f family) cookieServer {
	clock := faketime.NewManualClock()
	h := newHost(t, f, stack.Options{Clock: clock})
	h.setTCPOption(new(tcpip.TCPSACKEnabled(true)))
	listener := h.listen(cookieListenerBacklog)
	s := cookieServer{
		host: h, clock: clock, accept: listener.accept,
		handlePacket: func(id stack.TransportEndpointID, p *stack.PacketBuffer) {
			h.stack.TransportProtocolInstance(tcp.ProtocolNumber).(packetQueuer).QueuePacket(listener.Endpoint.(*tcp.Endpoint), id, p)
		},
		startCookies: func() { h.setAlwaysUseCookies(true) },
		stopCookies:  func() { h.setAlwaysUseCookies(false) },
	}
	s.startCookies()
	return s
}

func newCookieForwarder(t *testing.T, fam family) cookieServer {
	f := newForwarder(t, fam, faketime.NewManualClock())
	f.setTCPOption(new(tcpip.TCPSACKEnabled(true)))
	s := cookieServer{
		host: f.host, clock: f.clock, accept: f.accept,
		handlePacket: func(id stack.TransportEndpointID, p *stack.PacketBuffer) { f.HandlePacket(id, p) },
		startCookies: func() { f.accepting.Store(false); f.startFlood() },
		stopCookies:  func() { f.endFlood(); f.accepting.Store(true) },
	}
	s.startCookies()
	return s
}

func forEachServer(t *testing.T, test func(*testing.T, cookieServer)) {
	forEachFamily(t, func(t *testing.T, f family) {
		t.Run("listener", func(t *testing.T) { test(t, newCookieListener(t, f)) })
		t.Run("forwarder", func(t *testing.T) { test(t, newCookieForwarder(t, f)) })
	})
}

// advanceClockTo takes the time since the stack was created.
func (s cookieServer) advanceClockTo(uptime time.Duration) {
	s.clock.Advance(uptime - s.clock.NowMonotonic().Sub(tcpip.MonotonicTime{}))
}

// requireAccepted injects request, which must open a connection that delivers its data.
func (s cookieServer) requireAccepted(request segment) socket {
	s.Helper()
	for _, reply := range s.exchangeSegment(request) {
		require.False(s, reply.flags.Contains(rst), "the server reset port %d", request.peerPort)
	}
	conn := s.accept()
	require.Equal(s, request.data, conn.read())
	return conn
}
