package integration

import (
	"context"
	"net/netip"
	"time"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// Spoofed SYNs a second. At lowSYNRate, cookies begin within about five seconds.
const lowSYNRate, highSYNRate = 50, 10_000

const maxFloodDuration = 15 * time.Minute

// injectSpoofedSYN delivers a SYN with a new tuple, from an address that never replies.
func (e *environment) injectSpoofedSYN(port uint16) {
	n := e.spoofedSYNCount.Add(1)
	f := e.families[int(n)%len(e.families)]
	if f == v4 {
		f.peer = netip.AddrFrom4([4]byte{198, 51, 100, byte(n>>16) + 1})
	} else {
		f.peer = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 0, 0xf, 15: byte(n>>16) + 1})
	}
	s := newSYN(uint16(n))
	s.localPort = port
	e.deliverToServer(f.encodePacket(s))
}

// startSpoofing injects synRate spoofed SYNs a second, until the environment stops.
func (e *environment) startSpoofing(port uint16, synRate int) {
	ctx, cancel := context.WithTimeout(e.ctx, maxFloodDuration)
	e.cancelFlood = cancel
	go func() {
		interval := time.Second / time.Duration(synRate)
		for next := time.Now(); sleepUnlessDone(ctx, time.Until(next)); next = next.Add(interval) {
			e.injectSpoofedSYN(port)
		}
	}()
}

// startFlood returns once the server sends cookies, or once a forwarder without cookies drops SYNs.
func (e *environment) startFlood(port uint16, synRate int) {
	counter := e.tcpStats().ListenOverflowSynCookieSent
	if e.isForwarder() && !e.variant.patched {
		counter = e.tcpStats().ForwardMaxInFlightDrop
	}
	before := counter.Value()
	e.startSpoofing(port, synRate)
	require.Eventually(e, func() bool { return counter.Value() > before }, 2*time.Minute, 10*time.Millisecond, "%d SYNs a second had no effect", synRate)
}

// endFlood stops the latest flood, and resets the spoofed SYNs' half-open connections.
func (e *environment) endFlood() {
	e.cancelFlood()
	time.Sleep(time.Millisecond) // in virtual time, the last spoofed SYN is then processed
	for _, ep := range e.listHalfOpenEndpoints() {
		info := ep.(tcpip.Endpoint).Info().(*stack.TransportEndpointInfo)
		if isClientAddress(toAddress(getRemoteEndpoint(info.ID).Addr())) {
			continue
		}
		f := v6
		if f.peer = getRemoteEndpoint(info.ID).Addr(); f.peer.Is4() {
			f.protocol, f.local = v4.protocol, v4.local
		}
		rstSegment := newSYN(getRemoteEndpoint(info.ID).Port())
		rstSegment.localPort, rstSegment.flags, rstSegment.seq = getLocalEndpoint(info.ID).Port(), rst, rstSegment.seq+1
		e.deliverToServer(f.encodePacket(rstSegment))
	}
}

// expectedSpoofedHandlers is how many handlers a flood occupies, once startFlood has returned.
func (e *environment) expectedSpoofedHandlers() int {
	switch {
	case e.synRate == 0 || !e.isForwarder():
		return 0
	case !e.variant.patched:
		return e.maxInFlight
	}
	return e.maxInFlight + max(e.maxInFlight, 128) // old half-open connections don't count against maxInFlight
}
