package measure

import (
	"time"

	"github.com/netseq/netseq/internal/clock"
)

const (
	sampleDuration = 500 * time.Microsecond

	// A sample of paused calls is a mean, since the TSC may advance in steps as long as a call. It may last
	// just over one calibration interval of the clock, and then includes its share of recalibrating calls.
	maxPausedCalls, maxPausedDuration = 70, 70 * time.Millisecond

	// An interrupt takes more ticks than this. The clock's slow path, which must be counted, takes fewer.
	interruptTicks = 5000
)

// findCallCount returns the number of calls that take at least sampleDuration.
func (c Case) findCallCount() (callCount int, err error) {
	// The first call may build its input, so its duration decides only if it is very long.
	start := time.Now()
	if err := c.Run(1); err != nil || c.Pause != nil || time.Since(start) > time.Second/4 {
		return 1, err
	}
	for callCount = 1; ; callCount *= 2 {
		start = time.Now()
		if err := c.Run(callCount); err != nil || time.Since(start) >= sampleDuration {
			return callCount, err
		}
	}
}

// takeSample returns ticks per item.
func (c Case) takeSample(callCount int) (float64, error) {
	if c.Pause != nil {
		return c.takePausedSample()
	}
	// Wide vector units need a warm-up to reach full speed.
	if err := c.Run(callCount / 4); err != nil {
		return 0, err
	}
	elapsed, err := timeCalls(c.Run, callCount)
	return max(elapsed, 1) / float64(callCount) / float64(max(c.ItemCount, 1)), err
}

// takePausedSample times single calls. Reading the TSC costs as much as a call,
// so it times an empty function before each call, and subtracts that overhead.
func (c Case) takePausedSample() (float64, error) {
	err := c.Run(1) // excludes a recalibration of the clock that became due during another case
	overheads, timings := make([]float64, 0, maxPausedCalls), make([]float64, 0, maxPausedCalls)
	for start := time.Now(); err == nil && len(timings) < maxPausedCalls && (len(timings) == 0 || time.Since(start) < maxPausedDuration); {
		c.Pause()
		noop := func(int) error { return nil }
		timeCalls(noop, 1) // the pause may have evicted the timing code from the caches
		var overhead, timing float64
		overhead, _ = timeCalls(noop, 1)
		timing, err = timeCalls(c.Run, 1)
		overheads, timings = append(overheads, overhead), append(timings, timing)
	}
	if err != nil {
		return 0, err
	}
	return max(averageUninterrupted(timings)-averageUninterrupted(overheads), 1) / float64(max(c.ItemCount, 1)), nil
}

//go:noinline
func timeCalls(run func(n int) error, callCount int) (ticks float64, err error) {
	start := readTicks()
	err = run(callCount)
	return float64(readTicks() - start), err
}

// averageUninterrupted returns the mean of the timings that exceed the median by at most interruptTicks.
func averageUninterrupted(timings []float64) float64 {
	limit, sum, count := quantile(timings, 0.5)+interruptTicks, 0.0, 0.0
	for _, timing := range timings {
		if timing <= limit {
			sum, count = sum+timing, count+1
		}
	}
	return sum / count
}

var processStart = time.Now()

// readTicks reads the TSC or, if there is none, the monotonic clock in nanoseconds.
func readTicks() uint64 {
	if clock.HasTSC {
		return clock.ReadTSCFenced()
	}
	return uint64(time.Since(processStart))
}

// startTickCalibration returns a function that computes the mean length of a tick since this call.
func startTickCalibration() (nsPerTick func() float64) {
	start, startTicks := time.Now(), readTicks()
	return func() float64 { return float64(time.Since(start)) / float64(readTicks()-startTicks) }
}
