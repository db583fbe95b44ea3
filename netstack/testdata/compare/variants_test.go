// These files join those in ../integration, and compare patched gVisor with upstream
// gVisor in one process. They need package upstream, a copy of the original
// package tcp, which .ci/gvisor makes.

package integration

import (
	"testing"
	"testing/synctest"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	upstream "gvisor.dev/gvisor/pkg/tcpip/transport/upstream"
	"gvisor.dev/gvisor/pkg/waiter"
)

// A forwarderRequest is either variant's ForwarderRequest.
type forwarderRequest interface {
	ID() stack.TransportEndpointID
	CreateEndpoint(*waiter.Queue) (tcpip.Endpoint, tcpip.Error)
	Complete(sendReset bool)
}

// A stackVariant is upstream or patched gVisor.
type stackVariant struct {
	name    string
	patched bool
	options stack.Options
}

var (
	upstreamVariant = stackVariant{"upstream", false, stack.Options{TransportProtocols: []stack.TransportProtocolFactory{upstream.NewProtocol}}}
	patchedVariant  = stackVariant{"patched", true, stack.Options{TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol}}}
	stackVariants   = [2]stackVariant{upstreamVariant, patchedVariant}
)

// installForwarder gives s a forwarder, with cookies if v has them.
func (v stackVariant) installForwarder(s *stack.Stack, maxInFlight int, handler func(forwarderRequest)) {
	if !v.patched {
		f := upstream.NewForwarder(s, 0, maxInFlight, func(r *upstream.ForwarderRequest) { handler(r) })
		s.SetTransportProtocolHandler(tcp.ProtocolNumber, f.HandlePacket)
		return
	}
	f := tcp.NewForwarder(s, 0, maxInFlight, func(r *tcp.ForwarderRequest) { handler(r) })
	f.EnableCookies()
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, f.HandlePacket)
}

// newAcceptingHandler returns a handler that accepts every client of h's, and sends its socket to accepted.
func newAcceptingHandler(h *host, accepted chan<- socket) func(forwarderRequest) {
	return func(r forwarderRequest) {
		queue := new(waiter.Queue)
		e, err := r.CreateEndpoint(queue)
		r.Complete(false)
		if err == nil {
			accepted <- socket{e, h, queue}
		}
	}
}

// forEachVariant runs test in virtual time, once for each variant.
func forEachVariant(t *testing.T, test func(*testing.T, stackVariant)) {
	for _, v := range stackVariants {
		t.Run(v.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, v) })
		})
	}
}
