package lneto

import (
	"io"
	"net/netip"
	"testing"
	"time"

	"github.com/soypat/lneto"
	"github.com/soypat/lneto/internet"
	"github.com/soypat/lneto/tcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

// familyAddresses has a client's address and a server's endpoint for each family.
var familyAddresses = map[string][2]string{"IPv4": {"192.0.2.1", "192.0.2.2:443"}, "IPv6": {"2001:db8::1", "[2001:db8::2]:443"}}

func newConn(t *testing.T) *tcp.Conn {
	conn := new(tcp.Conn)
	require.NoError(t, conn.Configure(tcp.ConnConfig{
		RxBuf: make([]byte, 2048), TxBuf: make([]byte, 2048), TxPacketQueueSize: 4,
		RWBackoff: func(uint) time.Duration { return time.Millisecond },
	}))
	return conn
}

// newStack returns an IP stack at addr with one TCP node.
func newStack(t *testing.T, addr netip.Addr, node lneto.StackNode) lneto.StackNode {
	if addr.Is4() {
		s := new(internet.StackIPv4)
		require.NoError(t, s.Reset(new(lneto.Validator), 1))
		s.SetAddr4(addr.As4())
		require.NoError(t, s.Register4(node))
		return s
	}
	s := new(internet.StackIPv6)
	require.NoError(t, s.Reset(new(lneto.Validator), 1))
	s.SetAddr6(addr.As16())
	require.NoError(t, s.Register6(node))
	return s
}

// transferPacket moves one packet, and returns its segment as it was on the wire.
func transferPacket(t *testing.T, from, to lneto.StackNode) header.TCP {
	packet := make([]byte, 1500)
	n, err := from.Encapsulate(packet, 0, 0)
	require.NoError(t, err)
	require.NoError(t, to.Demux(packet[:n], 0))
	if header.IPVersion(packet) == header.IPv4Version {
		return header.IPv4(packet).Payload()
	}
	return header.IPv6(packet).Payload()
}

func TestLnetoUsesGeneratedISNsAndPorts(t *testing.T) {
	for name, addresses := range familyAddresses {
		t.Run(name, func(t *testing.T) {
			clientAddr, serverAddr := netip.MustParseAddr(addresses[0]), netip.MustParseAddrPort(addresses[1])
			// With a fixed clock, the test can compute the same numbers again.
			config := secureseq.Config{Now: func() time.Time { return time.Unix(1_800_000_000, 0) }}
			dialer, pool := Dialer{Local: clientAddr, Generator: secureseq.New(config)}, Pool{secureseq.New(config), make(chan *tcp.Conn, 1)}
			var err error
			dialer.Ports, err = ephemeral.NewPicker(ephemeral.Config{Generator: dialer.Generator})
			require.NoError(t, err)

			var listener tcp.Listener
			pool.Idle <- newConn(t)
			require.NoError(t, listener.Reset(serverAddr.Port(), &pool))
			outgoing := newConn(t)
			release, err := dialer.Open(outgoing, serverAddr)
			require.NoError(t, err)
			defer release()
			client, server := newStack(t, clientAddr, outgoing), newStack(t, serverAddr.Addr(), &listener)

			syn, synAck, ack := transferPacket(t, client, server), transferPacket(t, server, client), transferPacket(t, client, server)
			sameKeyPicker, _ := ephemeral.NewPicker(ephemeral.Config{Generator: dialer.Generator})
			expectedPort, _ := sameKeyPicker.Pick(clientAddr, serverAddr, func(uint16) (bool, error) { return true, nil })
			clientISN, _ := dialer.Generator.TCP(netip.AddrPortFrom(clientAddr, expectedPort), serverAddr)
			serverISN, _ := pool.Generator.TCP(serverAddr, netip.AddrPortFrom(clientAddr, expectedPort))
			assert.Equal(t, expectedPort, syn.SourcePort())
			assert.Equal(t, clientISN.Seq, syn.SequenceNumber())
			assert.Equal(t, serverISN.Seq, synAck.SequenceNumber())
			assert.Equal(t, serverISN.Seq+1, ack.AckNumber())

			incoming, err := listener.TryAccept()
			require.NoError(t, err)
			transferText := func(text string, w io.Writer, from, to lneto.StackNode, r io.Reader, expectedSeq uint32) {
				_, err := io.WriteString(w, text)
				require.NoError(t, err)
				s := transferPacket(t, from, to)
				require.Equal(t, text, string(s.Payload()))
				assert.Equal(t, expectedSeq, s.SequenceNumber())
				received := make([]byte, len(text))
				_, err = io.ReadFull(r, received)
				require.NoError(t, err)
				assert.Equal(t, text, string(received))
			}
			transferText("ping", outgoing, client, server, incoming, clientISN.Seq+1)
			transferText("pong", incoming, server, client, outgoing, serverISN.Seq+1)
		})
	}
}
