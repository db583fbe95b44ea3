package clock

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A fakeClock is a tscClock with a simulated TSC and system clock.
type fakeClock struct {
	tscClock
	ns, ticks       uint64
	ghz             float64
	systemReadCount int
	onRead          func() // runs at each reading of either, to simulate preemption
}

func requireTSC(t *testing.T) {
	if !HasTSC {
		t.Skip("this build has no TSC")
	}
}

func newFakeClock(t *testing.T) *fakeClock {
	requireTSC(t)
	c := &fakeClock{ns: 1_800_000_000e9, ticks: 1<<32 - 1e8, ghz: 2.8, onRead: func() {}}
	c.readSystem = func() uint64 { c.onRead(); c.systemReadCount++; c.advance(25); return c.ns }
	c.readTSC = func() uint64 { c.onRead(); c.advance(10); return c.ticks }
	return c
}

func (c *fakeClock) advance(ns uint64) {
	c.ns += ns
	c.ticks += uint64(float64(ns) * c.ghz)
}

// readClock is the assembly's readClock, on the simulated TSC.
func (c *tscClock) readClock() uint64 {
	if ns := convertTSC(&c.interval, c.readTSC()); ns != 0 {
		return ns
	}
	return c.readSlow()
}

// checkReading reads the clock, which must be at least previous, and within maxError of the simulated time.
func (c *fakeClock) checkReading(t *testing.T, previous, maxError uint64) uint64 {
	before := c.ns
	ns := c.readClock()
	if ns < previous || ns+maxError < before || ns > c.ns+maxError {
		t.Fatalf("reading = %d, previous reading = %d, system clock between %d and %d", ns, previous, before, c.ns)
	}
	return ns
}

// checkReadings checks the clock every callInterval nanoseconds for duration, and returns the last reading.
func (c *fakeClock) checkReadings(t *testing.T, callInterval, duration, previous, maxError uint64) uint64 {
	for deadline := c.ns + duration; c.ns < deadline; {
		c.advance(callInterval)
		previous = c.checkReading(t, previous, maxError)
	}
	return previous
}

func TestSparseCallsUseTSC(t *testing.T) {
	for _, callInterval := range []uint64{1e3, 20e3, 1e6, 10e6} {
		for _, ghz := range []float64{0.5, 2.8, 7} {
			c := newFakeClock(t)
			c.ghz = ghz
			previous := c.checkReadings(t, callInterval, intervalNanos, 0, tolerance)
			c.systemReadCount = 0
			for deadline := c.ns + 10*intervalNanos; c.ns < deadline; {
				c.advance(callInterval)
				next := c.checkReading(t, previous, tolerance/2)
				if next-previous < callInterval*99/100 {
					t.Fatalf("clock advanced %d ns in %d ns", next-previous, callInterval)
				}
				previous = next
			}
			assert.LessOrEqual(t, c.systemReadCount, 3*11, "at most three system clock reads per interval")
		}
	}
}

// NTP daemons ordinarily change the system clock's rate by up to 0.05%.
func TestSlewedSystemClock(t *testing.T) {
	c, r := newFakeClock(t), rand.New(rand.NewPCG(5, 6))
	previous := c.checkReadings(t, 50e3, intervalNanos, 0, tolerance)
	c.systemReadCount = 0
	for range 100 {
		c.ghz = 2.8 * (1 + (r.Float64()-0.5)/1000)
		previous = c.checkReadings(t, 50e3, intervalNanos/2, previous, tolerance)
	}
	assert.LessOrEqual(t, c.systemReadCount, 3*51)
}

func TestRecoversFromTSCFaults(t *testing.T) {
	// A backward jump within the interval can't be detected without a shared write on each call.
	const longerThanInterval = intervalNanos * 3
	for name, injectFault := range map[string]func(*fakeClock, *rand.Rand){
		"jumps forward": func(c *fakeClock, r *rand.Rand) { c.ticks += r.Uint64() >> r.IntN(50) >> 1 },
		"jumps back":    func(c *fakeClock, r *rand.Rand) { c.ticks -= longerThanInterval + r.Uint64()>>r.IntN(60)>>1 },
		"jumps by 2^32": func(c *fakeClock, _ *rand.Rand) { c.ticks += 1 << 32 },
		"stalls":        func(c *fakeClock, r *rand.Rand) { c.ns += r.Uint64N(intervalNanos) >> r.IntN(8) },
		"changes rate":  func(c *fakeClock, r *rand.Rand) { c.ghz = 2 + 2*r.Float64() },
	} {
		t.Run(name, func(t *testing.T) {
			c, r := newFakeClock(t), rand.New(rand.NewPCG(1, 2))
			var previous uint64
			for range 300 {
				previous = c.checkReadings(t, 100e3, 2*intervalNanos+r.Uint64N(intervalNanos), previous, tolerance)
				c.systemReadCount = 0
				previous = c.checkReadings(t, 100e3, intervalNanos/2, previous, tolerance)
				require.LessOrEqual(t, c.systemReadCount, 3, "the clock uses the TSC again")
				injectFault(c, r)
				previous = c.checkReadings(t, 100e3, 2*intervalNanos, previous, intervalNanos+tolerance)
			}
		})
	}
}

func TestOutOfRangeFrequencyIsNeverUsed(t *testing.T) {
	for _, ghz := range []float64{0, 0.1, 40} {
		c := newFakeClock(t)
		c.ghz = ghz
		c.checkReadings(t, 100e3, 3*intervalNanos, 0, 1)
	}
}

// Nested calls inside each TSC or system clock read simulate preemption by other
// goroutines. That covers the relevant interleavings deterministically.
func TestPreemptedByOtherCallers(t *testing.T) {
	c, r := newFakeClock(t), rand.New(rand.NewPCG(3, 4))
	var latestReturned uint64 // the maximum over the calls that have returned
	call := func() { latestReturned = max(c.checkReading(t, latestReturned, tolerance), latestReturned) }
	depth, validCount := 0, 0
	c.onRead = func() {
		if depth == 3 || r.IntN(8) != 0 {
			return
		}
		depth++
		for range r.IntN(4) {
			c.advance(r.Uint64N(2*intervalNanos) >> r.IntN(24))
			call()
		}
		c.advance(r.Uint64N(intervalNanos) >> r.IntN(24))
		depth--
	}
	const callCount = 300_000
	for range callCount {
		c.advance(r.Uint64N(intervalNanos) >> r.IntN(12))
		call()
		validCount += int(c.interval.base.Load() & validBit)
	}
	assert.Greater(t, validCount, callCount/2)
}

// One goroutine starts successive intervals that all convert one TSC value to the
// same time. Only a torn read of two intervals can give a different time.
func TestReaderNeverMixesTwoIntervals(t *testing.T) {
	requireTSC(t)
	const intervalCount, ticks, minOverlapCount = 1 << 20, 1 << 40, 100_000
	// With base and startTicks in different cache lines, a write can occur between the reader's loads.
	padded := new(struct {
		_ [4096 - 8]byte
		interval
		_ [4096 - 16]byte
	})
	iv := &padded.interval
	iv.multiplier.Store(1 << 30) // one nanosecond per tick
	overlapCount := 0            // reads during which the interval changed
	for deadline := time.Now().Add(20 * time.Second); overlapCount < minOverlapCount && !t.Failed(); {
		if runtime.GOMAXPROCS(0) == 1 || time.Now().After(deadline) {
			t.Skipf("needs two idle processors: only %d reads overlapped a write", overlapCount)
		}
		var done atomic.Bool
		runConcurrently(2, func(goroutineIndex int) {
			for i := uint64(1); goroutineIndex == 0 && i < intervalCount; i++ {
				iv.base.Store(8 * i)
				iv.startTicks.Store(ticks - 8*(intervalCount-i))
				iv.base.Store(8*i | validBit)
			}
			if goroutineIndex == 0 {
				done.Store(true)
			}
			for goroutineIndex == 1 && !done.Load() {
				before := iv.base.Load()
				if ns := convertTSC(iv, ticks); ns != 0 && ns != 8*intervalCount|validBit {
					t.Errorf("convertTSC = %d, expected 0 or %d", ns, 8*intervalCount|validBit)
					return
				}
				if iv.base.Load() != before {
					overlapCount++
				}
			}
		})
	}
}
