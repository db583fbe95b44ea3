package recipes

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

var local, remote = netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("198.51.100.2:50000")

type tuple struct{ local, remote netip.AddrPort }

func TestActiveOpen(t *testing.T) {
	var g secureseq.Generator
	ports, err := ephemeral.NewPicker(ephemeral.Config{Generator: &g})
	require.NoError(t, err)
	var inUse sync.Map

	localAddr := local.Addr()
	dial := func(remote netip.AddrPort) (uint16, error) {
		port, err := ports.Pick(localAddr, remote, func(port uint16) (bool, error) {
			_, claimed := inUse.LoadOrStore(tuple{netip.AddrPortFrom(localAddr, port), remote}, true)
			return !claimed, nil
		})
		if err != nil {
			return 0, err
		}

		isn, err := g.TCP(netip.AddrPortFrom(localAddr, port), remote)
		require.NoError(t, err)
		assert.NotZero(t, isn)
		return port, nil
	}

	// Ports that are in use with one server remain available for another.
	require.NoError(t, ports.SetRange(5000, 5009))
	for _, server := range []netip.AddrPort{remote, netip.MustParseAddrPort("198.51.100.3:443")} {
		dialedPorts := map[uint16]bool{}
		for range 10 {
			port, err := dial(server)
			require.NoError(t, err)
			dialedPorts[port] = true
		}
		assert.Len(t, dialedPorts, 10)
		_, err := dial(server)
		assert.ErrorIs(t, err, ephemeral.ErrExhausted)
	}
}

func TestReopeningFromTimeWait(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	g := secureseq.New(secureseq.Config{Now: func() time.Time { return now }})
	generateISN := func(timeWait *connection) uint32 {
		isn, err := g.TCP(local, remote)
		require.NoError(t, err)
		if timeWait != nil { // this tuple's old connection
			isn.Seq = max(timeWait.SndNxt+65537, 1)
		}
		return isn.Seq
	}
	old := connection{SndNxt: generateISN(nil) + 1e9/8} // a second at 1 Gbit/s
	now = now.Add(time.Second)
	assert.Negative(t, int32(generateISN(nil)-old.SndNxt), "the connection advanced faster than the ISN clock")
	assert.Positive(t, int32(generateISN(&old)-old.SndNxt))
	assert.EqualValues(t, 1, generateISN(&connection{SndNxt: 1<<32 - 65537}))
}

func TestCheckpointAndClone(t *testing.T) {
	newStack := func() (*secureseq.Generator, *ephemeral.Picker) {
		g := new(secureseq.Generator)
		ports, err := ephemeral.NewPicker(ephemeral.Config{Generator: g})
		require.NoError(t, err)
		return g, ports
	}
	pickPorts := func(ports *ephemeral.Picker) (picked [4]uint16) {
		for i := range picked {
			picked[i], _ = ports.Pick(local.Addr(), remote, func(uint16) (bool, error) { return true, nil })
		}
		return picked
	}
	g, ports := newStack()
	pickPorts(ports)
	original := newListener()
	responder, ack := original.responder, original.startHandshake(t, 1460)

	savedKey := g.Key().Bytes()
	savedCookieKey := responder.Key().Bytes()
	savedPorts, err := ports.MarshalBinary()
	require.NoError(t, err)

	expected := pickPorts(ports)
	for _, clone := range []bool{false, true} {
		g, ports := newStack()

		// In the new process: the key first, then a picker with the same Config.
		g.SetKey(siphash.KeyFromBytes(savedKey))
		err = ports.UnmarshalBinary(savedPorts)
		require.NoError(t, err)
		responder := syncookie.NewResponder(syncookie.ResponderConfig{
			Key: siphash.KeyFromBytes(savedCookieKey), SharedKey: true, WindowScale: ownScale,
		})

		if clone {
			g.Rekey()
			responder.Rekey()
		}
		assert.Equal(t, !clone, pickPorts(ports) == expected)
		restored := listener{generator: g, responder: responder, backlog: 1}
		require.NoError(t, restored.handleACK(ack))
		assert.Equal(t, !clone, len(restored.acceptQueue) == 1, "a cookie from before the checkpoint")
	}
}
