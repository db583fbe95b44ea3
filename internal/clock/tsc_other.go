//go:build !(amd64 || 386) || purego

package clock

// HasTSC reports whether [ReadTSCFenced] works.
const HasTSC = false

// UsesTSC reports whether the built-in clock reads the time-stamp counter.
func UsesTSC() bool { return false }

// Without a TSC no interval is ever valid, and every read takes the slow path.

func readClock(s Source) uint64           { return readClockSlow(s) }
func readClockFenced(s Source) uint64     { return readClockSlow(s) }
func convertTSC(*interval, uint64) uint64 { return 0 }

// ReadTSCFenced requires [HasTSC].
func ReadTSCFenced() uint64 { panic("clock: ReadTSCFenced called with HasTSC = false") }
