package security

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// A testing/synctest bubble's time, which starts in 2000, must not leak into the built-in clock.
func TestSynctestDoesNotAffectBuiltInClock(t *testing.T) {
	keys := new(syncookie.Jar).Keys()
	builtIn, referenceJar := syncookie.New(syncookie.Config{Keys: keys}), syncookie.New(syncookie.Config{Keys: keys, Now: time.Now})
	g := secureseq.New(secureseq.Config{})

	time.Sleep(150 * time.Millisecond) // so that the next call reads the system clocks
	var bubbleCookie uint32
	var bubbleNow time.Time
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Hour)
		bubbleCookie, _ = builtIn.Make4(flow4.Tuple4(), 1, 1460)
		bubbleNow = g.Now()
	})
	after, _ := builtIn.Make4(flow4.Tuple4(), 1, 1460)

	for _, cookie := range []uint32{bubbleCookie, after} {
		_, ok := referenceJar.Check4(flow4.Tuple4(), 1, cookie)
		assert.True(t, ok)
	}
	assert.WithinDuration(t, time.Now(), bubbleNow, time.Minute)
	assert.WithinDuration(t, time.Now(), g.Now(), time.Minute)
}

func TestSynctestPreservesWallClockOffset(t *testing.T) {
	var jar syncookie.Jar
	setWallClock := func(wall func() time.Time) { clock.ReadSystemWall = wall; time.Sleep(110 * time.Millisecond) }
	defer func() { setWallClock(time.Now); jar.Active() }() // Active resets the wall clock's offset
	setWallClock(func() time.Time { return readSteppedWallClock(time.Hour) })
	cookie, _ := jar.Make4(flow4.Tuple4(), 1, 1460)
	setWallClock(time.Now)
	var ok bool
	synctest.Test(t, func(*testing.T) { _, ok = jar.Check4(flow4.Tuple4(), 1, cookie) })
	assert.True(t, ok)
}

func TestResponderFollowsSynctestOnlyWithTimeNow(t *testing.T) {
	builtIn, configured := new(syncookie.Responder), syncookie.NewResponder(syncookie.ResponderConfig{Now: time.Now})
	var builtInACK syncookie.ACKSegment
	time.Sleep(150 * time.Millisecond) // so that the next call reads the system clocks
	synctest.Test(t, func(t *testing.T) {
		builtInACK = answerSYN(builtIn, flow4)
		configuredACK := answerSYN(configured, flow4)
		assert.NoError(t, validateACK(configured, flow4, configuredACK))
		time.Sleep(time.Hour)
		assert.NoError(t, validateACK(builtIn, flow4, builtInACK))
		assert.ErrorIs(t, validateACK(configured, flow4, configuredACK), syncookie.ErrInvalidCookie)
	})
	otherHost := syncookie.NewResponder(syncookie.ResponderConfig{Key: builtIn.Key(), SharedKey: true, Now: time.Now})
	assert.NoError(t, validateACK(otherHost, flow4, builtInACK))
}

func TestConfiguredTimeNowFollowsSynctest(t *testing.T) {
	var steps uint32
	synctest.Test(t, func(*testing.T) {
		g := secureseq.New(secureseq.Config{Now: time.Now})
		first := g.TCPSequenceNumber(flow4.Tuple4()).Seq
		time.Sleep(64 * time.Second)
		steps = g.TCPSequenceNumber(flow4.Tuple4()).Seq - first
	})
	assert.Equal(t, uint32(1e9), steps)
}
