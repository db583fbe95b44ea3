package syncookie_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// acceptsCorrectGuess reports whether r accepts a correct cookie that it never made, with and without a timestamp.
func (r *testResponder) acceptsCorrectGuess(t *testing.T) bool {
	other := newResponder(r.Key(), false, r.ns)
	var errs []error
	for i := range 4 {
		f, syn := bothFamilies[i%2], syncookie.SYNSegment{Seq: 77 + uint32(i), HasTimestamp: i >= 2}
		ack := other.startHandshake(t, f, syn)
		errs = append(errs, r.validateACK(f, ack))
		if errs[i] != nil {
			r.requireInvalid(t, f, ack)
		}
		require.Equal(t, errs[0], errs[i])
	}
	return errs[0] == nil
}

func TestIdleResponderRejectsEveryACK(t *testing.T) {
	keySetByMethod := newResponder(siphash.Key{}, false, periodStart)
	keySetByMethod.SetKey(newKnownKey())
	for name, r := range map[string]*testResponder{
		"generated key": newResponder(siphash.Key{}, false, periodStart),
		"Config.Key":    newResponder(newKnownKey(), false, periodStart),
		"SetKey":        keySetByMethod,
	} {
		t.Run(name, func(t *testing.T) {
			assert.False(t, r.acceptsCorrectGuess(t), "before any SYN")
			_, err := r.AnswerSYN(flow4.Local, flow6.Remote, typicalSYN, serverTSVal)
			require.Error(t, err)
			assert.False(t, r.acceptsCorrectGuess(t), "after a SYN with invalid addresses")
			r.startHandshake(t, flow4, typicalSYN)
			assert.True(t, r.acceptsCorrectGuess(t), "after a SYN")
			r.ns = lastValidTime
			assert.True(t, r.acceptsCorrectGuess(t), "at the end of the cookie's lifetime")
			r.ns++
			assert.False(t, r.acceptsCorrectGuess(t), "after the cookie's expiry")
			r.startHandshake(t, flow6, syncookie.SYNSegment{})
			assert.True(t, r.acceptsCorrectGuess(t), "in a second flood")
		})
	}
	assert.False(t, newResponder(newKnownKey(), false, 0).acceptsCorrectGuess(t), "in period 0")
}

func TestResponderWithSharedKeyIsNeverIdle(t *testing.T) {
	for _, key := range []siphash.Key{{}, newKnownKey()} {
		r := newResponder(key, true, periodStart)
		assert.True(t, r.acceptsCorrectGuess(t), "before any SYN")
		r.startHandshake(t, flow4, typicalSYN)
		r.ns += 10 * period
		assert.True(t, r.acceptsCorrectGuess(t), "after the cookie's expiry")
		r.Rekey()
		assert.True(t, r.acceptsCorrectGuess(t), "after Rekey")
		r.SetKey(newKnownKey())
		assert.True(t, r.acceptsCorrectGuess(t), "after SetKey")
	}
}

// The idle check must never reject the responder's latest cookie, even if the wall clock is set back.
func TestResponderIsNotIdleWhileItsLatestCookieIsValid(t *testing.T) {
	random := testkit.NewRandom()
	r, neverIdle := newResponder(newKnownKey(), false, periodStart), newResponder(newKnownKey(), true, 0)
	ack := r.startHandshake(t, flow4, typicalSYN)
	for range 20_000 {
		r.ns += random.Uint64N(460*second) - 210*second
		neverIdle.ns = r.ns
		require.Equal(t, neverIdle.validateACK(flow4, ack), r.validateACK(flow4, ack))
		if random.IntN(3) == 0 {
			ack = r.startHandshake(t, flow4, typicalSYN)
		}
	}
}

// Of two calls at a period boundary, the one that read the clock first may finish last.
func TestDelayedAnswerSYNDoesNotShortenCookieLifetime(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	ack := r.startHandshake(t, flow4, typicalSYN)
	r.ns--
	r.startHandshake(t, flow6, typicalSYN)
	r.ns = lastValidTime
	assert.NoError(t, r.acceptACK(flow4, ack))
}

func TestResponderKeyMethods(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	assert.True(t, r.Key().Equal(newKnownKey()))
	ack := r.startHandshake(t, flow4, typicalSYN)
	r.SetKey(newKnownKey())
	assert.NoError(t, r.validateACK(flow4, ack), "SetKey with the same key invalidates nothing")

	otherKey := newKnownKey().Derive(1)
	r.SetKey(otherKey)
	assert.True(t, r.Key().Equal(otherKey))
	assert.Equal(t, newResponder(otherKey, false, r.ns).startHandshake(t, flow4, typicalSYN), r.startHandshake(t, flow4, typicalSYN))
	r.requireInvalid(t, flow4, ack)

	for name, generateKey := range map[string]func(){"Rekey": r.Rekey, "SetKey with a zero Key": func() { r.SetKey(siphash.Key{}) }} {
		oldKey, oldACK := r.Key(), r.startHandshake(t, flow4, typicalSYN)
		generateKey()
		assert.False(t, r.acceptsCorrectGuess(t), "%s leaves no valid cookie, so the responder is idle", name)
		assert.False(t, r.Key().IsZero() || r.Key().Equal(oldKey), name)
		assert.NoError(t, r.acceptACK(flow6, r.startHandshake(t, flow6, typicalSYN)), name)
		r.requireInvalid(t, flow4, oldACK)
	}
}

func TestZeroResponderGeneratesOneKey(t *testing.T) {
	for range 50 {
		r := testResponder{Responder: new(syncookie.Responder)}
		var synACKs [4]syncookie.SYNACKSegment
		testkit.RunConcurrently(len(synACKs), func(i int) {
			synACKs[i], _ = r.AnswerSYN(flow4.Local, flow4.Remote, typicalSYN, serverTSVal)
		})
		for _, synACK := range synACKs {
			require.Equal(t, syncookie.Options{HasWindowScale: true, SACK: true}, synACK.Options, "the default WindowScale is 0")
			require.NoError(t, r.validateACK(flow4, buildACK(typicalSYN, synACK)))
		}
		require.False(t, r.Key().IsZero() || r.Key().Equal(new(syncookie.Responder).Key()))
	}
}

// Hosts that share a key must count the same periods, so the default clock is the wall clock.
func TestResponderUsesTheWallClockByDefault(t *testing.T) {
	r := testResponder{Responder: syncookie.NewResponder(syncookie.ResponderConfig{Key: newKnownKey()})}
	other := testResponder{Responder: syncookie.NewResponder(syncookie.ResponderConfig{Key: newKnownKey(), SharedKey: true, Now: time.Now})}
	assert.NoError(t, other.acceptACK(flow4, r.startHandshake(t, flow4, typicalSYN)))
}

func TestResponderKeyChangesDuringHandshakes(t *testing.T) {
	keys := []siphash.Key{newKnownKey(), newKnownKey().Derive(1)}
	var expectedACKs []syncookie.ACKSegment
	for _, key := range keys {
		expectedACKs = append(expectedACKs, newResponder(key, false, periodStart).startHandshake(t, flow6, typicalSYN))
	}
	r := newResponder(keys[0], false, periodStart)
	testkit.RunConcurrently(3, func(worker int) {
		for i := range 2000 {
			if worker == 0 {
				r.SetKey(keys[i%2])
				continue
			}
			synACK, _ := r.AnswerSYN(flow6.Local, flow6.Remote, typicalSYN, serverTSVal)
			ack := buildACK(typicalSYN, synACK)
			if !assert.Contains(t, expectedACKs, ack, "each call uses the old key or the new key") {
				return
			}
			r.AcceptACK(flow6.Local, flow6.Remote, ack)
		}
	})
}
