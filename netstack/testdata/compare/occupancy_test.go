package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
)

// A noTimeoutClock postpones every timer, so that a connection holds its port in SYN-SENT and sends nothing more.
type noTimeoutClock struct{ tcpip.Clock }

func (c noTimeoutClock) AfterFunc(d time.Duration, f func()) tcpip.Timer {
	return c.Clock.AfterFunc(d+time.Hour, f)
}

// BenchmarkConnectAtOccupancy times Connect with a percentage of the port range in use to one
// server. Before each Connect, a random connection closes. The targets for times-as-fast are 1, 2 and 5.
//
// After its first cycle, the picker shuffles the range in eight blocks, each when the search enters it.
// So the samples begin after the first cycle, and each is a mean over enough calls to enter a block.
func BenchmarkConnectAtOccupancy(b *testing.B) {
	for _, percent := range []int{0, 80, 99} {
		b.Run(fmt.Sprintf("%d%%", percent), func(b *testing.B) {
			compareVariants(b, func(v stackVariant) sampler { return newConnectSampler(b, v, percent) })
		})
	}
}

func newConnectSampler(b *testing.B, v stackVariant, percent int) sampler {
	const blocksPerCycle = 8
	o := v.options
	o.Clock = noTimeoutClock{tcpip.NewStdClock()}
	h := newHost(b, v4, o)
	if testing.Short() {
		h.requireNoError(h.stack.SetPortRange(40000, 41999))
	}
	low, high := h.stack.PortRange()
	portCount := int(high-low) + 1

	connections := make([]socket, portCount*percent/100+1)
	for i := range connections {
		connections[i] = h.dial()
		h.link.Drain()
	}

	// In the steady state, a cycle finds about twice as many ports as are free at one time, and at most all.
	connectsPerCycle := min(2*(portCount-len(connections)), portCount)
	batchSize := connectsPerCycle/blocksPerCycle + 1
	random := rand.New(rand.NewPCG(1, 2))
	sample := func() float64 {
		var elapsed time.Duration
		for range batchSize {
			replaced := &connections[random.IntN(len(connections))]
			replaced.Close()
			*replaced = h.newSocket()
			start := time.Now()
			err := replaced.connect()
			elapsed += time.Since(start)
			h.requireNoError(err)
			h.link.Drain()
		}
		return float64(elapsed) / float64(batchSize)
	}
	for range 2 * blocksPerCycle {
		sample()
	}
	return sample
}
