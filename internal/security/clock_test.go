package security

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// readSteppedWallClock is time.Now after the wall clock has been stepped by step, which doesn't change the monotonic reading.
func readSteppedWallClock(step time.Duration) time.Time {
	now := time.Now().Add(step)
	(*struct {
		wall      uint64
		monotonic time.Duration
	})(unsafe.Pointer(&now)).monotonic -= step
	return now
}

// Cookies must agree between hosts, so they follow a correction. ISNs must be monotonic, so they don't.
func TestOnlyCookiesFollowWallClockSteps(t *testing.T) {
	require.Less(t, time.Until(readSteppedWallClock(time.Hour)), time.Minute, "the layout of time.Time has changed")
	var step time.Duration
	clock.ReadSystemWall = func() time.Time { return readSteppedWallClock(step) }
	defer func() { clock.ReadSystemWall = time.Now }()

	keys := new(syncookie.Jar).Keys()
	jar := syncookie.New(syncookie.Config{Keys: keys})
	otherClock := func() time.Time { return time.Now().Add(step) }
	otherHost := syncookie.New(syncookie.Config{Keys: keys, Now: otherClock})
	responder := new(syncookie.Responder)
	otherResponder := syncookie.NewResponder(syncookie.ResponderConfig{Key: responder.Key(), SharedKey: true, Now: otherClock})
	for _, step = range []time.Duration{time.Hour, -time.Hour, 0} {
		time.Sleep(110 * time.Millisecond)
		syns, replies := []syncookie.SYN[secureseq.Tuple4]{{Tuple: flow4.Tuple4()}}, make([]syncookie.Reply, 1)
		for _, pair := range [][2]*syncookie.Jar{{jar, otherHost}, {otherHost, jar}} {
			single, _ := pair[0].Make4(flow4.Tuple4(), 0, 0)
			pair[0].MakeBatch4(replies, syns)
			for _, cookie := range []uint32{single, replies[0].Cookie} {
				mss := make([]uint16, 1)
				pair[1].CheckBatch4(mss, []syncookie.ACK[secureseq.Tuple4]{{Tuple: flow4.Tuple4(), Cookie: cookie}})
				_, ok := pair[1].Check4(flow4.Tuple4(), 0, cookie)
				assert.True(t, ok && mss[0] != 0, "after a step of %v", step)
			}
		}
		assert.NoError(t, validateACK(otherResponder, flow4, answerSYN(responder, flow4)), "after a step of %v", step)
		assert.NoError(t, validateACK(responder, flow4, answerSYN(otherResponder, flow4)), "after a step of %v", step)
		assert.True(t, jar.Active(), "after a step of %v", step)
		assert.WithinDuration(t, time.Now(), secureseq.Default().Now(), time.Minute)
	}
}

func TestNowIsMonotonicAcrossGoroutines(t *testing.T) {
	if testing.Short() && clock.UsesTSC() {
		t.Skip("short runs include those under QEMU, whose LFENCE doesn't order RDTSC")
	}
	var g secureseq.Generator
	var published atomic.Int64
	deadline := g.Now().Add(300 * time.Millisecond).UnixNano()
	testkit.RunConcurrently(2, func(int) {
		for ns := int64(0); ns < deadline; published.Store(ns) {
			seen := published.Load()
			if ns = g.Now().UnixNano(); ns < seen {
				t.Errorf("read %d after another goroutine's %d", ns, seen)
				return
			}
		}
	})
}

// The run is long enough to start new calibration intervals, and to reread the wall clock.
func TestClockDoesNotAllocate(t *testing.T) {
	testkit.AssertNoAllocation(t, 1, func() {
		for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			clock.Source(nil).Wall()
		}
	})
}
