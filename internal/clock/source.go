// Package clock is the built-in clock: the wall time at start-up plus the
// monotonic time since, in nanoseconds since 1970.
//
// Reading the system clock costs more than a hash. So where the time-stamp counter
// (TSC) is reliable, the package reads the system clock only once in 67 ms. That starts
// a calibration [interval], in which a few instructions convert the TSC to nanoseconds.
package clock

import (
	"time"
	"unsafe"
)

// A Source is a caller's clock, or nil for the built-in one.
type Source func() time.Time

// OfGenerator returns the Source of a *secureseq.Generator. Package secureseq sets it, so that
// package ephemeral can read that clock without Generator.Now's fence and without a public method.
var OfGenerator func(generator unsafe.Pointer) *Source

// Now returns the time in nanoseconds since 1970. The built-in clock is monotonic
// within a goroutine, unless the cores' TSCs diverge. The processor may read the TSC out
// of order, so the time can be slightly before one that another goroutine has already read.
func (s Source) Now() uint64 { return readClock(s) }

// NowOrdered is Now, and never earlier than a reading that happened before it in any goroutine.
func (s Source) NowOrdered() uint64 { return readClockFenced(s) }

// readClockSlow is readClock's slow path: for a caller's clock, or when no interval covers the TSC.
//
//lint:ignore U1000 on x86 only assembly calls it
func readClockSlow(s Source) uint64 {
	switch {
	case s != nil:
		return uint64(s().UnixNano())
	case !UsesTSC():
		return readSystemClock()
	}
	return builtin.readSlow()
}
