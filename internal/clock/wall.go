package clock

import (
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// A correction of the wall clock is detected within this many nanoseconds.
const wallCheckPeriod = 100e6

// wall holds the wall clock's offset from the built-in clock.
var wall struct{ nextCheck, offset atomic.Uint64 }

// ReadSystemWall is a variable so that tests can step the wall clock.
var ReadSystemWall = time.Now

// Wall is Now, except that the built-in clock follows corrections of the wall
// clock, in either direction, so that it agrees with other hosts.
func (s Source) Wall() uint64 {
	ns := s.Now()
	if s != nil {
		return ns
	}
	if ns >= wall.nextCheck.Load() {
		updateWallOffset(ns)
	}
	return ns + wall.offset.Load()
}

// updateWallOffset compares the wall and the monotonic reading of one time.Time. ns is the built-in clock's time.
func updateWallOffset(ns uint64) {
	now := ReadSystemWall()
	if now == now.Round(0) {
		return // a testing/synctest bubble's time, which has no monotonic reading
	}
	wall.offset.Store(uint64(now.Round(0).Sub(processStart) - now.Sub(processStart)))
	wall.nextCheck.Store(ns + wallCheckPeriod)
}
