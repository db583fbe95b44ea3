package clock

import (
	"sync"
	"sync/atomic"
)

// An interval is a calibration interval, during which the time at a TSC value ticks is
//
//	base + 4*((ticks - startTicks)*multiplier >> 32), while that is less than base + intervalNanos
//
// The low bit of base is validBit:
//
//	clear  base is the latest time returned. Every call reads the system clock, and raises base.
//	set    calls return times in [base, base+intervalNanos), and write nothing.
//
// A TSC value outside a valid interval, after its end or a jump, invalidates the
// interval and raises base to its end. So base never decreases.
//
// The other fields change only while the interval is invalid. As with a seqlock, a
// reader that loads the same valid base before and after them has a consistent snapshot.
type interval struct {
	base       atomic.Uint64
	startTicks atomic.Uint64
	multiplier atomic.Uint32
}

const (
	validBit      = 1
	intervalNanos = 1 << 26
)

// A tscClock interpolates between readings of the system clock with the TSC.
type tscClock struct {
	_        [64]byte // prevents false sharing of the interval's cache line
	interval interval
	_        [64]byte

	readSystem, readTSC func() uint64

	calibratorMu sync.Mutex // acquired only with TryLock, so a descheduled holder blocks no other goroutine
	calibrator   calibrator
}

var builtin = tscClock{readSystem: readSystemClock, readTSC: ReadTSCFenced}

// readSlow returns the time when the interval didn't cover the TSC.
func (c *tscClock) readSlow() uint64 {
	for {
		base := c.interval.base.Load()
		lowerBound := base
		if base&validBit != 0 {
			if ns := convertTSC(&c.interval, c.readTSC()); ns != 0 {
				return ns // another goroutine has just started an interval
			}
			lowerBound += intervalNanos - validBit
		}
		now := c.readSystem() &^ validBit
		if !c.interval.base.CompareAndSwap(base, max(now, lowerBound)) {
			continue
		}
		if now < lowerBound {
			return lowerBound // the TSC jumped, so the time is constant until the system clock reaches it
		}
		if c.calibratorMu.TryLock() {
			c.startInterval(now)
			c.calibratorMu.Unlock()
		}
		return now
	}
}

// startInterval measures the TSC's frequency if that is due, and starts an interval if the frequency is stable.
func (c *tscClock) startInterval(now uint64) {
	if !c.calibrator.isDue(now) || c.interval.base.Load()&validBit != 0 {
		return
	}
	before, ticks, after := c.readSystem(), c.readTSC(), c.readSystem()
	if after-before > maxSkew {
		return // preempted between the two clocks' readings
	}
	multiplier := c.calibrator.addSample(ticks, after)
	if multiplier == 0 {
		return
	}
	c.interval.startTicks.Store(ticks)
	c.interval.multiplier.Store(multiplier)
	for { // other goroutines may raise base concurrently
		base := c.interval.base.Load()
		if base > after+maxSkew || c.interval.base.CompareAndSwap(base, max(base, after)|validBit) {
			return
		}
	}
}
