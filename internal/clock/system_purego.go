//go:build purego

package clock

import (
	"syscall"
	"time"
)

var processStartNanos = uint64(processStart.UnixNano())

func readSystemClock() uint64 {
	elapsed := time.Since(processStart)
	if elapsed < 0 {
		// This is a testing/synctest bubble, which begins in 2000. Without a linkname,
		// Gettimeofday is the one clock that it doesn't fake.
		var t syscall.Timeval
		if syscall.Gettimeofday(&t) == nil {
			return uint64(t.Nano())
		}
	}
	return processStartNanos + uint64(elapsed)
}
