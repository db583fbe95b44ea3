package netstack_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// Package syncookie tests the options, the lifetime and lost first bytes.
func TestCookiesEqualTheLibrarys(t *testing.T) {
	var clock fakeClock
	responder := netstack.NewCookieResponder(&secret, clock.read, 5)
	library := syncookie.NewResponder(syncookie.ResponderConfig{Key: siphash.KeyFromBytes(secret), Now: clock.readTime, WindowScale: 5})
	for _, tuple := range tuples {
		clock.now += time.Hour
		expected, err := library.AnswerSYN(tuple.Local, tuple.Remote, linuxSYN, 123456)
		require.NoError(t, err)
		assert.Equal(t, expected, responder.AnswerSYN(tuple, linuxSYN, 123456))
	}
}

func TestWindowScales(t *testing.T) {
	responder := newResponder()
	for clientScale := -1; clientScale <= 14; clientScale++ {
		syn, expected := linuxSYN, [2]int{clientScale, 5}
		syn.Options.WindowScale = uint8(clientScale)
		if clientScale < 0 {
			syn.Options, expected = syncookie.Options{}, [2]int{-1, 0}
		}
		cookie, ok := responder.ValidateACK(tuple4, makeFinalACK(responder, tuple4, syn))
		require.True(t, ok)
		client, server := cookie.WindowScales()
		assert.Equal(t, expected, [2]int{client, server})
	}
}

func TestCookieIsValidUntilMarkedUsed(t *testing.T) {
	responder := newResponder()
	for _, tuple := range tuples {
		ack := makeFinalACK(responder, tuple, linuxSYN)
		assert.True(t, isValid(responder, tuple, ack))
		cookie, ok := responder.ValidateACK(tuple, ack)
		require.True(t, ok, "a dropped ACK is retransmitted")
		assert.Equal(t, ack.Ack, cookie.AckNumber())
		cookie.MarkUsed()
		assert.False(t, isValid(responder, tuple, ack))
	}
}

func TestIdleResponderRejectsEveryACK(t *testing.T) {
	var clock fakeClock
	responder := netstack.NewCookieResponder(&secret, clock.read, 5)

	// Another responder with the same secret stands in for a correct guess.
	acceptsGuess := func() bool {
		return isValid(responder, tuple4, makeFinalACK(netstack.NewCookieResponder(&secret, clock.read, 5), tuple4, linuxSYN))
	}
	assert.False(t, acceptsGuess(), "before the first cookie")
	makeFinalACK(responder, tuple6, linuxSYN)
	clock.now = 272 * time.Second
	assert.True(t, acceptsGuess(), "while a cookie is valid")
	clock.now = 273 * time.Second
	assert.False(t, acceptsGuess(), "after it has expired")
	assert.False(t, isValid(nil, tuple4, makeFinalACK(responder, tuple4, linuxSYN)), "a nil responder")
}

// An IPv6 header may carry IPv4-mapped addresses. Its cookie must be valid for that tuple alone.
func TestCookiesDistinguishMappedAddresses(t *testing.T) {
	var allTuples []netstack.Tuple
	for _, local := range []string{"[::ffff:192.0.2.1]:80", "[2001:db8::1]:80"} {
		for _, remote := range []string{"[::ffff:198.51.100.2]:50000", "[::ffff:198.51.100.3]:50000", "[2001:db8::2]:50000"} {
			allTuples = append(allTuples, netstack.Tuple{Local: netip.MustParseAddrPort(local), Remote: netip.MustParseAddrPort(remote)})
		}
	}
	allTuples = append(allTuples, tuple4)

	responder := newResponder()
	for _, synTuple := range allTuples {
		ack := makeFinalACK(responder, synTuple, linuxSYN)
		for _, ackTuple := range allTuples {
			assert.Equal(t, synTuple == ackTuple, isValid(responder, ackTuple, ack), "SYN %v, ACK %v", synTuple, ackTuple)
		}
	}
}
