// Package integration tests a patched gVisor from outside, as a user's module sees it.
// .ci/gvisor copies it into such a module. It doesn't use the marker, so that
// it also runs on upstream gVisor.
//
// These tests use gVisor's manual clock, not testing/synctest. In older versions of
// gVisor, an idle TCP goroutine isn't durably blocked, so a bubble's clock never advances.
package integration

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	nicID       = 1
	mtu         = 9000
	serverPort  = 80
	waitTimeout = 30 * time.Second // only a failing test waits this long
)

// A family holds the address of the stack under test, and of its peer.
type family struct {
	name        string
	protocol    tcpip.NetworkProtocolNumber
	local, peer netip.Addr
}

var (
	v4 = family{"IPv4", ipv4.ProtocolNumber, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")}
	v6 = family{"IPv6", ipv6.ProtocolNumber, netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")}
)

func forEachFamily(t *testing.T, test func(*testing.T, family)) {
	for _, f := range []family{v4, v6} {
		t.Run(f.name, func(t *testing.T) { test(t, f) })
	}
}

func (f family) swapAddresses() family { return family{f.name, f.protocol, f.peer, f.local} }

// A host is a stack on an in-memory link.
type host struct {
	testing.TB
	family
	stack *stack.Stack
	link  *channel.Endpoint
}

func newHost(t testing.TB, f family, o stack.Options) *host {
	o.NetworkProtocols = []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol}
	if o.TransportProtocols == nil {
		o.TransportProtocols = []stack.TransportProtocolFactory{tcp.NewProtocol}
	}
	h := &host{t, f, stack.New(o), channel.New(1024, mtu, "")}
	t.Cleanup(func() { h.stack.Destroy() })
	h.link.LinkEPCapabilities = stack.CapabilitySaveRestore | stack.CapabilityRXChecksumOffload
	h.requireNoError(h.stack.CreateNIC(nicID, &savableLink{h.link}))
	h.addAddress(f)
	h.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nicID}, {Destination: header.IPv6EmptySubnet, NIC: nicID}})
	return h
}

func (h *host) addAddress(f family) {
	local := tcpip.ProtocolAddress{Protocol: f.protocol, AddressWithPrefix: toHostPrefix(f.local)}
	h.requireNoError(h.stack.AddProtocolAddress(nicID, local, stack.AddressProperties{}))
}

func (h *host) requireNoError(err tcpip.Error) {
	if err != nil {
		h.Helper()
		h.Fatal(err)
	}
}

func (h *host) setTCPOption(option tcpip.SettableTransportProtocolOption) {
	h.requireNoError(h.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option))
}

func (h *host) setAlwaysUseCookies(always tcpip.TCPAlwaysUseSynCookies) { h.setTCPOption(&always) }

func (h *host) injectPacket(packet []byte) {
	p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
	protocol := v4.protocol
	if header.IPVersion(packet) == header.IPv6Version {
		protocol = v6.protocol
	}
	h.link.InjectInbound(protocol, p)
	p.DecRef()
}

// processQueuedSegments relies on Pause, which waits until TCP's segment queues are empty.
func (h *host) processQueuedSegments() {
	h.stack.Pause()
	h.stack.Resume()
}

// connectHosts delivers each host's packets to the other, synchronously.
func connectHosts(a, b *host) {
	a.link.AddNotify(&packetRelay{a, b.injectPacket})
	b.link.AddNotify(&packetRelay{b, a.injectPacket})
}

// A packetRelay passes a host's packets to send, which must not retain them.
type packetRelay struct {
	from *host
	send func([]byte)
}

func (r *packetRelay) WriteNotify() {
	p := r.from.link.Read()
	if p == nil {
		return
	}
	view := p.ToView()
	r.send(view.AsSlice())
	view.Release()
	p.DecRef()
}

// A socket is an endpoint with its waiter queue.
type socket struct {
	tcpip.Endpoint
	host  *host
	queue *waiter.Queue
}

func (h *host) newSocket() socket {
	queue := new(waiter.Queue)
	e, err := h.stack.NewEndpoint(tcp.ProtocolNumber, h.protocol, queue)
	h.requireNoError(err)
	return socket{e, h, queue}
}

func (h *host) listen(backlog int) socket {
	s := h.newSocket()
	h.requireNoError(s.Bind(tcpip.FullAddress{Port: serverPort}))
	h.requireNoError(s.Listen(backlog))
	return s
}

// dial sends a SYN to the peer's server.
func (h *host) dial() socket {
	s := h.newSocket()
	if err := s.connect(); err != nil {
		h.Fatal(err)
	}
	return s
}

func (s socket) connect() tcpip.Error {
	err := s.Connect(tcpip.FullAddress{Addr: toAddress(s.host.peer), Port: serverPort})
	if _, started := err.(*tcpip.ErrConnectStarted); started {
		return nil
	}
	return err
}

func (s socket) waitForEvents(events waiter.EventMask) {
	entry, ready := waiter.NewChannelEntry(events)
	s.queue.EventRegister(&entry)
	defer s.queue.EventUnregister(&entry)
	for s.Readiness(events) == 0 {
		select {
		case <-ready:
		case <-time.After(waitTimeout):
			s.host.Fatalf("timeout waiting for socket events %#x", events)
		}
	}
}

func (s socket) accept() socket {
	s.waitForEvents(waiter.ReadableEvents)
	e, queue, err := s.Accept(nil)
	s.host.requireNoError(err)
	return socket{e, s.host, queue}
}

func (s socket) localPort() uint16 {
	a, err := s.GetLocalAddress()
	s.host.requireNoError(err)
	return a.Port
}

func (s socket) remotePort() uint16 {
	a, err := s.GetRemoteAddress()
	s.host.requireNoError(err)
	return a.Port
}

func (s socket) waitForState(state tcp.EndpointState) {
	require.Eventually(s.host, func() bool { return tcp.EndpointState(s.State()) == state }, waitTimeout, time.Millisecond, "timeout waiting for state %v", state)
}
