package syncookie_test

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// The documented limits of the replay cache.
const (
	minCachedCookies = 65_536
	maxCacheBytes    = 8 << 20
)

// newClientFlow returns a distinct flow for each index.
func newClientFlow(index int) testkit.Flow {
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], 10<<24+uint32(index))
	return testkit.Flow{Local: flow4.Local, Remote: netip.AddrPortFrom(netip.AddrFrom4(addr), 50_000)}
}

// completeHandshake connects the client with that index, and returns its final ACK. All clients have the same ISN.
func (r *testResponder) completeHandshake(t *testing.T, index int) syncookie.ACKSegment {
	f := newClientFlow(index)
	synACK, _ := r.AnswerSYN(f.Local, f.Remote, typicalSYN, serverTSVal)
	ack := buildACK(typicalSYN, synACK)
	if err := r.acceptACK(f, ack); err != nil {
		t.Fatalf("client %d: %v", index, err)
	}
	return ack
}

func TestAcceptACKAcceptsACookieOnce(t *testing.T) {
	for _, f := range bothFamilies {
		r := newResponder(newKnownKey(), false, periodStart)
		ack := r.startHandshake(t, f, typicalSYN)
		for i, check := range []ackMethod{r.ValidateACK, r.ValidateACK, r.AcceptACK} {
			handshake, err := check(f.Local, f.Remote, ack)
			require.NoError(t, err, "call %d: ValidateACK must record nothing", i)
			assert.Equal(t, typicalHandshake, handshake)
		}
		assert.Equal(t, ack, r.startHandshake(t, f, typicalSYN), "a duplicate SYN gets the same cookie, which stays used")
		r.SetKey(r.Key())

		laterTimestamp, noTimestamp := ack, ack
		laterTimestamp.TSEcr += 64
		noTimestamp.HasTimestamp = false
		for _, replayed := range []syncookie.ACKSegment{ack, laterTimestamp, noTimestamp} {
			for _, check := range []ackMethod{r.ValidateACK, r.AcceptACK} {
				handshake, err := check(f.Local, f.Remote, replayed)
				assert.ErrorIs(t, err, syncookie.ErrReplayedCookie)
				assert.NotErrorIs(t, err, syncookie.ErrInvalidCookie)
				assert.Equal(t, syncookie.Handshake{MSS: 1460, Options: scale7SACK, HasTimestamp: replayed.HasTimestamp}, handshake)
			}
		}

		nextSYN := typicalSYN
		nextSYN.Seq++
		assert.NoError(t, r.acceptACK(f, r.startHandshake(t, f, nextSYN)), "the same tuple with another ISN")
	}
}

func TestUsedCookieIsRejectedForItsWholeLifetime(t *testing.T) {
	times := []uint64{
		firstValidTime, periodStart - 1, periodStart, firstValidTime + period - 1, firstValidTime + period,
		periodStart + period - 1, periodStart + period, lastValidTime,
	}
	for _, offset := range []uint64{0, period} {
		for _, acceptedAt := range times {
			r := newResponder(newKnownKey(), true, periodStart+offset)
			ack := r.startHandshake(t, flow6, typicalSYN)
			r.ns = acceptedAt + offset
			require.NoError(t, r.acceptACK(flow6, ack))
			// The times also decrease, since concurrent calls can finish out of order and the clock can be set back.
			for i := range 3 * len(times) {
				r.ns = times[i%len(times)] + offset
				r.completeHandshake(t, i)
				require.ErrorIs(t, r.acceptACK(flow6, ack), syncookie.ErrReplayedCookie, "accepted at %d, replayed at %d", acceptedAt+offset, r.ns)
			}
			r.ns = lastValidTime + offset + 1
			r.requireInvalid(t, flow6, ack)
			r.completeHandshake(t, 3*len(times))
			r.ns--
			require.ErrorIs(t, r.acceptACK(flow6, ack), syncookie.ErrReplayedCookie, "a call that read the clock just before the expiry")
		}
	}
}

func TestUsedCookieIsRejectedAfterAClockCorrection(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	ack := r.completeHandshake(t, 0)
	r.ns -= 60 * minute
	r.completeHandshake(t, 1)
	r.ns += 60 * minute
	r.completeHandshake(t, 2)
	assert.ErrorIs(t, r.acceptACK(newClientFlow(0), ack), syncookie.ErrReplayedCookie)
}

func TestConcurrentReplaysAreAcceptedOnce(t *testing.T) {
	const workerCount, clientCount = 4, 20_000
	r := newResponder(newKnownKey(), false, periodStart)
	acks, acceptCounts := make([]syncookie.ACKSegment, clientCount), make([]atomic.Int32, clientCount)
	for i := range acks {
		acks[i] = r.startHandshake(t, newClientFlow(i), typicalSYN)
	}
	// The workers share an index, so that they present each ACK at nearly the same time.
	var nextCall atomic.Int32
	testkit.RunConcurrently(workerCount, func(int) {
		for {
			i := int(nextCall.Add(1)-1) / workerCount
			if i >= clientCount {
				return
			}
			f := newClientFlow(i)
			handshake, err := r.AcceptACK(f.Local, f.Remote, acks[i])
			if err == nil {
				acceptCounts[i].Add(1)
			}
			if errAfterwards := r.validateACK(f, acks[i]); handshake != typicalHandshake || errAfterwards != syncookie.ErrReplayedCookie {
				t.Errorf("client %d: AcceptACK returned %+v, %v; then ValidateACK returned %v", i, handshake, err, errAfterwards)
				return
			}
		}
	})
	for i := range acceptCounts {
		require.EqualValues(t, 1, acceptCounts[i].Load(), "client %d", i)
	}
}

// These clients share an ISN, so a cache that is keyed on the cookie and the ISN would reject dozens of them.
func TestReplayCacheHoldsTheLatestCookies(t *testing.T) {
	for name, interval := range map[string]uint64{"in one period": 0, "over six periods": 2 * 1e6} {
		t.Run(name, func(t *testing.T) {
			r := newResponder(newKnownKey(), false, periodStart+period/3)
			acks := make([]syncookie.ACKSegment, 6*minCachedCookies)
			for i := range acks {
				r.ns += interval // 65,536 intervals are shorter than a cookie's lifetime
				acks[i] = r.completeHandshake(t, i)
				oldest := max(0, i+1-minCachedCookies)
				if err := r.acceptACK(newClientFlow(oldest), acks[oldest]); err != syncookie.ErrReplayedCookie {
					t.Fatalf("replay of client %d after client %d: got %v, expected ErrReplayedCookie", oldest, i, err)
				}
			}
		})
	}
}

// Only an accepted ACK may take an entry of the cache. Otherwise a flood could evict a cookie and then replay it.
func TestRejectedACKsEvictNothing(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	firstACK, secondACK := r.completeHandshake(t, 0), r.completeHandshake(t, 1)
	for i := range 3 * minCachedCookies {
		r.acceptACK(newClientFlow(1), secondACK)
		r.acceptACK(newClientFlow(2+i), secondACK)
	}
	assert.ErrorIs(t, r.acceptACK(newClientFlow(0), firstACK), syncookie.ErrReplayedCookie)
}

func measureLiveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestReplayCacheIsAllocatedOnUse(t *testing.T) {
	responders := make([]*testResponder, 100)
	baseline := measureLiveHeap()
	for i := range responders {
		r := newResponder(newKnownKey(), false, periodStart)
		ack := r.startHandshake(t, flow4, typicalSYN)
		require.NoError(t, r.validateACK(flow4, ack))
		r.requireInvalid(t, flow6, ack)
		responders[i] = r
	}
	assert.Less(t, (measureLiveHeap()-baseline)/int64(len(responders)), int64(4096), "bytes for each responder")
	runtime.KeepAlive(responders)
}

func TestReplayCacheMemoryIsBounded(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	baseline, peakBytes := measureLiveHeap(), int64(0)
	for i := range 12 * minCachedCookies {
		r.ns += period / (4 * minCachedCookies) // each of three periods overfills the cache
		r.completeHandshake(t, i)
		if (i+2)%(minCachedCookies/4) == 0 {
			peakBytes = max(peakBytes, measureLiveHeap()-baseline)
		}
	}
	t.Logf("peak: %d bytes", peakBytes)
	assert.LessOrEqual(t, peakBytes, int64(maxCacheBytes))
	assert.Greater(t, peakBytes, int64(4*minCachedCookies), "the measurement must include the cache")

	// Under a low, steady load, the memory of expired entries is released.
	for i := range 40_000 {
		r.ns += period / 1000
		r.completeHandshake(t, i)
	}
	assert.Less(t, measureLiveHeap()-baseline, int64(maxCacheBytes/32))
	runtime.KeepAlive(r)
}
