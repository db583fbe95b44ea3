package clock

import "math"

const (
	// The TSC's frequency is measured over at least calibrationPeriod nanoseconds, between
	// readings of the two clocks that are at most maxSkew apart. So it is accurate to 0.1%.
	calibrationPeriod, maxSkew = 4e6, 4e3

	// A TSC jump or stall corrupts a measurement, so one is used only if it differs
	// from the previous one by at most this fraction.
	maxFrequencyChange = 1.0 / 512

	// An interval runs slightly slow, so that the next one starts after its end. With
	// the two errors above, it ends under 0.5 ms behind.
	slowdownFactor = 255.0 / 256

	// An interval's tick count and its multiplier must each fit in 32 bits.
	minGHz, maxGHz = 0.4, 8
)

// A calibrator measures the TSC's frequency against the system clock.
type calibrator struct {
	startTicks, startNanos uint64 // the start of the current measurement
	previousGHz            float64
}

func (c *calibrator) isDue(ns uint64) bool { return ns >= c.startNanos+calibrationPeriod }

// addSample takes a reading of both clocks. It returns the multiplier for an interval,
// or 0 if the frequency is unstable or out of range.
func (c *calibrator) addSample(ticks, ns uint64) (multiplier uint32) {
	ghz, previousGHz := float64(ticks-c.startTicks)/float64(ns-c.startNanos), c.previousGHz
	*c = calibrator{ticks, ns, ghz}
	if ghz < minGHz || ghz > maxGHz || math.Abs(ghz-previousGHz) > maxFrequencyChange*ghz {
		return 0
	}
	return uint32(slowdownFactor * (1 << 30) / ghz)
}
