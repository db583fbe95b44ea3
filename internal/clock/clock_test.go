package clock

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const tolerance = uint64(time.Millisecond)

func runConcurrently(n int, work func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}

func TestBuiltInClockUnderContention(t *testing.T) {
	deadline := readSystemClock() + 4*intervalNanos
	runConcurrently(4*runtime.GOMAXPROCS(0), func(int) {
		var previous uint64
		for before := readSystemClock(); before < deadline && !t.Failed(); before = readSystemClock() {
			first := Source(nil).Now()
			ns := first
			for j := 0; j < 200 && ns >= previous; j++ {
				previous, ns = ns, Source(nil).Now()
			}
			if after := readSystemClock(); ns < previous || first+tolerance < before || ns > after+tolerance {
				t.Errorf("reading = %d, previous reading = %d, system clock between %d and %d", ns, previous, before, after)
			}
			previous = ns
			runtime.Gosched()
		}
	})
}

func TestBuiltInClockMatchesWallClock(t *testing.T) {
	assert.InDelta(t, time.Now().UnixNano(), Source(nil).Now(), float64(time.Minute))
	assert.InDelta(t, time.Now().UnixNano(), Source(nil).Wall(), float64(time.Minute))
}
