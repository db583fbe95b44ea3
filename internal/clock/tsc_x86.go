//go:build (amd64 || 386) && !purego

package clock

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/cpu"
)

// HasTSC reports whether [ReadTSCFenced] works.
var HasTSC = cpu.X86.HasSSE2

var clocksourcePath = "/sys/devices/system/clocksource/clocksource0/current_clocksource"

var clocksource struct {
	sync.Once
	isTSC bool
}

// UsesTSC reports whether the built-in clock reads the time-stamp counter. It follows Linux,
// which selects the tsc clocksource only if the TSC is stable and synchronised across cores.
// The clocksource is read once.
func UsesTSC() bool {
	clocksource.Do(func() {
		if runtime.GOOS == "linux" && HasTSC {
			name, _ := os.ReadFile(clocksourcePath) // an unreadable file disables the TSC
			clocksource.isTSC = string(name) == "tsc\n"
		}
	})
	return clocksource.isTSC
}

// readClock converts the TSC if s is nil and the built-in interval covers it. Otherwise it returns readClockSlow(s).
func readClock(s Source) (ns uint64)

// readClockFenced is readClock, ordered after all earlier instructions.
func readClockFenced(s Source) (ns uint64)

// convertTSC returns the time at the TSC value ticks, or 0 if iv is invalid or doesn't cover ticks.
//
//go:noescape
func convertTSC(iv *interval, ticks uint64) (ns uint64)

// ReadTSCFenced reads the time-stamp counter after all earlier instructions and
// before all later ones.
func ReadTSCFenced() (ticks uint64)
