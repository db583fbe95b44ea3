package integration

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/ports"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

func TestEphemeralPortsStayInPortRange(t *testing.T) {
	operations := map[string]func(socket) tcpip.Error{
		"connect": socket.connect,
		"listen":  func(s socket) tcpip.Error { return s.Listen(1) },
		"bind":    func(s socket) tcpip.Error { return s.Bind(tcpip.FullAddress{}) },

		// A port that the stack chooses is never shared, whatever the sockets allow.
		"bind with SO_REUSEADDR": func(s socket) tcpip.Error {
			s.SocketOptions().SetReuseAddress(true)
			return s.Bind(tcpip.FullAddress{})
		},
	}
	for name, allocatePort := range operations {
		t.Run(name, func(t *testing.T) {
			forEachFamily(t, func(t *testing.T, f family) {
				h := newHost(t, f, stack.Options{})
				for _, low := range []uint16{40000, 2000, 65533} {
					h.requireNoError(h.stack.SetPortRange(low, low+2))
					var actual []uint16
					for range 3 {
						s := h.newSocket()
						h.requireNoError(allocatePort(s))
						actual = append(actual, s.localPort())
					}
					assert.ElementsMatch(t, []uint16{low, low + 1, low + 2}, actual)
					assert.Equal(t, &tcpip.ErrNoPortAvailable{}, allocatePort(h.newSocket()))
				}
			})
		})
	}
}

func TestConnectReshufflesPortsInEachCycle(t *testing.T) {
	const portCount = 1000
	h := newSeededHost(t, v4, 1)
	h.requireNoError(h.stack.SetPortRange(40000, 40000+portCount-1))
	var cycles [3][portCount]uint16
	for cycle := range cycles {
		for i := range portCount {
			s := h.dial()
			cycles[cycle][i] = s.localPort()
			s.Close()
			h.link.Drain()
		}
	}
	for cycle := 1; cycle < len(cycles); cycle++ {
		assert.ElementsMatch(t, cycles[0], cycles[cycle], "ports of cycle %d", cycle)
		repeatCount := 0
		for i, port := range cycles[cycle] {
			if port == cycles[cycle-1][i] {
				repeatCount++
			}
		}
		assert.Less(t, repeatCount, 40, "ports at the same index as in the previous cycle, where 8 are expected by chance")
	}
}

func TestBindReleasesRejectedPort(t *testing.T) {
	h := newHost(t, v4, stack.Options{})
	h.requireNoError(h.stack.SetPortRange(40000, 40000))
	protocols, id := []tcpip.NetworkProtocolNumber{v4.protocol}, makeEndpointID(netip.AddrPortFrom(netip.Addr{}, 40000), netip.AddrPort{})
	conflicting := h.newSocket().Endpoint.(stack.TransportEndpoint) // registered for the port, without a reservation

	h.requireNoError(h.stack.RegisterTransportEndpoint(protocols, tcp.ProtocolNumber, id, conflicting, ports.Flags{}, 0))
	assert.Equal(t, &tcpip.ErrNoPortAvailable{}, h.newSocket().Bind(tcpip.FullAddress{}))
	h.stack.UnregisterTransportEndpoint(protocols, tcp.ProtocolNumber, id, conflicting, ports.Flags{}, 0)
	assert.Nil(t, h.newSocket().Bind(tcpip.FullAddress{}))
}
