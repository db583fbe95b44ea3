//go:build (amd64 || 386) && !purego

package clock

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// setClocksource makes UsesTSC reread the clocksource from a file that holds text. If text is empty, the file is missing.
func setClocksource(t *testing.T, text string) {
	setPath := func(path string) { clocksourcePath, clocksource.Once, clocksource.isTSC = path, sync.Once{}, false }
	originalPath, fakePath := clocksourcePath, filepath.Join(t.TempDir(), "clocksource")
	t.Cleanup(func() { setPath(originalPath) })
	if text != "" {
		require.NoError(t, os.WriteFile(fakePath, []byte(text), 0o600))
	}
	setPath(fakePath)
}

func TestUsesTSCOnlyWithTSCClocksource(t *testing.T) {
	for text, expected := range map[string]bool{"tsc\n": runtime.GOOS == "linux", "tsc-early\n": false, "kvm-clock\n": false, "": false} {
		setClocksource(t, text)
		assert.Equal(t, expected, UsesTSC(), text)
	}
}

func TestUsesTSCMatchesKernelClocksource(t *testing.T) {
	source, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	require.Equal(t, strings.TrimSpace(string(source)) == "tsc", UsesTSC())
	if !UsesTSC() {
		t.Skip("the kernel's clocksource is not tsc")
	}
	assert.Eventually(t, func() bool {
		Source(nil).Now()
		return builtin.interval.base.Load()&validBit != 0
	}, time.Minute, time.Millisecond)
}

func TestOtherClocksourceStartsNoInterval(t *testing.T) {
	setClocksource(t, "kvm-clock\n")
	time.Sleep(2 * intervalNanos) // any current interval expires
	base := builtin.interval.base.Load()
	for start := readSystemClock(); Source(nil).Now() < start+4*calibrationPeriod; {
	}
	assert.Equal(t, base, builtin.interval.base.Load())
}
