package integration

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip/header/parse"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// package netip unmaps an IPv4-mapped address, and the library rejects a tuple that then mixes families.
func TestIPv4MappedAddressesInIPv6HeaderCauseNoPanic(t *testing.T) {
	toMapped := func(a netip.Addr) netip.Addr { return netip.AddrFrom16(a.As16()) }
	for _, mapped := range []family{
		{"source", v6.protocol, v6.local, toMapped(v4.peer)},
		{"destination", v6.protocol, toMapped(v4.local), v6.peer},
		{"both", v6.protocol, toMapped(v4.local), toMapped(v4.peer)},
	} {
		for name, newServer := range map[string]func(*testing.T, family) cookieServer{"listener": newCookieListener, "forwarder": newCookieForwarder} {
			t.Run(mapped.name+"/"+name, func(t *testing.T) {
				s := newServer(t, v6)
				s.requireNoError(s.stack.SetPromiscuousMode(nicID, true))
				s.requireNoError(s.stack.SetSpoofing(nicID, true))
				request := s.exchangeSYN(newSYN(50000)).newReply(ack, "hello") // so that the server validates ACKs

				for _, deliver := range []func(segment){
					func(seg segment) { s.injectPacket(mapped.encodePacket(seg)) },
					func(seg segment) { s.deliverToTCP(mapped, seg) },
				} {
					for i, client := range []options{linuxOptions, windowsOptions} {
						clientSYN := client.newSYN(uint16(51000 + i))
						deliver(clientSYN)
						deliver(clientSYN.newReply(ack, "invalid"))
						for _, reply := range s.readQueuedSegments() {
							if reply.flags == syn|ack {
								deliver(reply.newReply(ack, "hello"))
								s.accept().Abort()
							}
						}
					}
				}
				s.requireAccepted(request)
			})
		}
	}
}

// deliverToTCP bypasses IPv6, which drops IPv4-mapped addresses before TCP can see them.
func (s cookieServer) deliverToTCP(f family, seg segment) {
	p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(f.encodePacket(seg))})
	defer p.DecRef()
	_, _, _, _, ok := parse.IPv6(p)
	require.True(s, ok && parse.TCP(p))
	p.NICID, p.RXChecksumValidated = nicID, true
	s.handlePacket(makeEndpointID(netip.AddrPortFrom(f.local, seg.localPort), netip.AddrPortFrom(f.peer, seg.peerPort)), p)
}
