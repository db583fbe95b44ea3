package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// assertNegotiatedOptions completes synACK's handshake, and infers from the server's
// segments which options it uses. They must be those that the client negotiated.
func (s cookieServer) assertNegotiatedOptions(t *testing.T, client options, synACK segment) {
	clientScale, serverScale := client.scale, synACK.scale
	if serverScale == noScale {
		clientScale, serverScale = 0, 0
	}
	const window = 1024 // less than a segment
	last := synACK.newReply(ack, "")
	last.window = window >> clientScale
	s.injectSegment(last)
	conn := s.accept()
	defer s.link.Drain()
	defer conn.Abort()

	conn.write(strings.Repeat("x", 2*window))
	first := s.readSegment()
	assert.Len(t, first.data, window, "the client's window, as the server read it")
	assert.Equal(t, synACK.seq+1, first.seq)
	assert.Equal(t, synACK.timestamps, first.timestamps)
	if serverScale == 0 {
		assert.Greater(t, first.window, uint16(28_000))
	} else { // a wrong scale would halve or double it
		assert.InDelta(t, 0.75, float64(int(first.window)<<serverScale)/(1<<19), 0.3, "the server's window, as the client reads it")
	}

	last.seq, last.data = last.seq+100, "out of order"
	s.injectSegment(last)
	assert.Equal(t, synACK.sack, s.readSegment().sack, "SACK blocks")
}

func TestCookieNegotiatesSameOptionsAsHandshake(t *testing.T) {
	preserved := []options{
		linuxOptions, windowsOptions, mssOnlyOptions,
		{mss: 1460, scale: 7, sack: true},
		{mss: 1460, scale: 10, sack: true, timestamps: true},
		{mss: 1460, scale: noScale, timestamps: true},
		{mss: 1460, scale: 0, timestamps: true},
	}
	// Without a timestamp, a cookie encodes only scale 7 or 8, and only with SACK.
	reduced := []options{{mss: 1460, scale: 6, sack: true}, {mss: 1460, scale: 7}, {mss: 1460, scale: noScale, sack: true}}
	clients := slices.Concat(preserved, reduced)

	forEachServer(t, func(t *testing.T, s cookieServer) {
		var byCookie []options
		for i, client := range clients {
			synACK := s.exchangeSYN(client.newSYN(uint16(50000 + i)))
			s.assertNegotiatedOptions(t, client, synACK)
			byCookie = append(byCookie, synACK.options)
		}
		require.EqualValues(t, len(clients), s.stack.Stats().TCP.ListenOverflowSynCookieRcvd.Value())

		s.stopCookies()
		for i, client := range clients {
			expected := s.exchangeSYN(client.newSYN(uint16(51000 + i))).options
			if slices.Contains(reduced, client) {
				expected.scale, expected.sack = noScale, false
			}
			assert.Equal(t, expected, byCookie[i], "SYN-ACK options for %+v", client)
		}
	})
}

func TestSACKFollowsStackOption(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		s.setTCPOption(new(tcpip.TCPSACKEnabled(false)))
		for i, client := range []options{linuxOptions, windowsOptions} {
			synACK := s.exchangeSYN(client.newSYN(uint16(50000 + i)))
			assert.False(t, synACK.sack)
			assert.NotEqual(t, noScale, synACK.scale)
			s.assertNegotiatedOptions(t, client, synACK)
		}
	})
}

func TestWindowScaleSurvivesBufferSizeChange(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		synACK := s.exchangeSYN(newSYN(50000))
		s.setTCPOption(&tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: 1 << 20, Max: 64 << 20})
		s.assertNegotiatedOptions(t, linuxOptions, synACK)
	})
}

// A client may drop options when it retransmits its SYN, and so may a middlebox.
func TestRetransmittedSYNWithDifferentOptions(t *testing.T) {
	for i, first := range []options{linuxOptions, windowsOptions, mssOnlyOptions} {
		for j, second := range []options{linuxOptions, windowsOptions, mssOnlyOptions} {
			t.Run(fmt.Sprint(i, " then ", j), func(t *testing.T) {
				t.Run("both get cookies", func(t *testing.T) {
					forEachServer(t, func(t *testing.T, s cookieServer) {
						cookie := s.exchangeSYN(first.newSYN(50000))
						s.exchangeSYN(second.newSYN(50000))
						s.assertNegotiatedOptions(t, first, cookie)
					})
				})
				t.Run("the second gets a handshake", func(t *testing.T) {
					forEachServer(t, func(t *testing.T, s cookieServer) {
						cookie := s.exchangeSYN(first.newSYN(50000))
						s.stopCookies()
						require.NotEqual(t, cookie.seq, s.exchangeSYN(second.newSYN(50000)).seq)
						s.assertNegotiatedOptions(t, first, cookie)
					})
				})
			})
		}
	}
}

// Some clients send a timestamp only in the SYN, and a middlebox may remove the SYN-ACK's.
func TestACKWithoutNegotiatedTimestamp(t *testing.T) {
	accepted := []options{linuxOptions, {mss: 1460, scale: 8, sack: true, timestamps: true}, {mss: 1460, scale: noScale, timestamps: true}}
	rejected := []options{
		{mss: 1460, scale: 10, sack: true, timestamps: true},
		{mss: 1460, scale: 7, timestamps: true},
		{mss: 1460, scale: noScale, sack: true, timestamps: true},
	}
	forEachServer(t, func(t *testing.T, s cookieServer) {
		for i, client := range slices.Concat(accepted, rejected) {
			synACK := s.exchangeSYN(client.newSYN(uint16(50000 + i)))
			require.True(t, synACK.timestamps)
			synACK.timestamps = false
			if slices.Contains(accepted, client) {
				s.assertNegotiatedOptions(t, client, synACK)
			} else {
				s.requireRejected(synACK.newReply(ack, ""))
			}
		}
	})
}

// The low six bits of TSEcr hold the options, so accepting other bits would give the endpoints different scales.
func TestACKWithAlteredOptionBitsIsRejected(t *testing.T) {
	forEachServer(t, func(t *testing.T, s cookieServer) {
		synACK := s.exchangeSYN(newSYN(50000))
		for mask := uint32(1); mask < 1<<6; mask++ {
			altered := synACK.newReply(ack, "")
			altered.tsEcr ^= mask
			s.requireRejected(altered)
		}
		s.assertNegotiatedOptions(t, linuxOptions, synACK)
	})
}

// Since 20261224, a connection inherits its listener's SO_RCVBUF, and has a scale to match.
func TestCookieWindowScaleMatchesHandshakeWithSmallReceiveBuffer(t *testing.T) {
	h := newHost(t, v4, stack.Options{})
	listener := h.newSocket()
	listener.SocketOptions().SetReceiveBufferSize(16<<10, true)
	h.requireNoError(listener.Bind(tcpip.FullAddress{Port: serverPort}))
	h.requireNoError(listener.Listen(10))

	expected := h.exchangeSYN(newSYN(50000)).options
	h.setAlwaysUseCookies(true)
	assert.Equal(t, expected, h.exchangeSYN(newSYN(50001)).options)
	assert.EqualValues(t, 1, h.stack.Stats().TCP.ListenOverflowSynCookieSent.Value())
}
