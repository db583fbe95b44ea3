package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// newFloodScenario runs 100 steady clients, and then a burst of 100. An upstream forwarder serves none of them.
func newFloodScenario(maxInFlight, synRate int) scenario {
	return scenario{
		name:        fmt.Sprintf("maxInFlight=%d, synRate=%d", maxInFlight, synRate),
		maxInFlight: maxInFlight, synRate: synRate,
		run: func(r *scenarioRun) {
			expected := expectAllOf(served, served)
			if r.isForwarder() {
				expected = expectAllOf(dialTimeout, served)
			}
			handlersBefore := r.handlerCount.Load()
			r.startClients(clientGroup{name: "steady", count: 100, interval: 30 * time.Millisecond, expected: expected})
			time.Sleep(3 * time.Second)
			r.runClients(clientGroup{name: "burst", count: 100, expected: expected})
			if synRate >= lowSYNRate { // a slower flood is still filling maxInFlight when cookies begin
				assert.LessOrEqual(r, r.handlerCount.Load()-handlersBefore, int64(200+maxInFlight), "handlers started")
				assert.EqualValues(r, r.expectedSpoofedHandlers(), r.spoofedHandlerCount.Load(), "handlers for spoofed SYNs")
			}
		},
	}
}

// shortenedSYNRate returns synRate, or a tenth of it with -short, which the race detector needs.
func shortenedSYNRate(synRate int) int {
	if testing.Short() {
		return synRate / 10
	}
	return synRate
}

func TestFlood(t *testing.T) {
	runScenarios(t,
		newFloodScenario(10, 3), newFloodScenario(10, lowSYNRate), newFloodScenario(maxInFlight, lowSYNRate), newFloodScenario(0, lowSYNRate),
		newFloodScenario(maxInFlight, shortenedSYNRate(highSYNRate)), newFloodScenario(0, shortenedSYNRate(highSYNRate)),
	)
}

// gVisor abandons a handshake after about two minutes, and a flood's handshakes then time out together.
func TestFloodLongerThanHandshakeTimeout(t *testing.T) {
	const interval = 500 * time.Millisecond
	newScenario := func(maxInFlight, synRate int, duration time.Duration) scenario {
		s := newFloodScenario(maxInFlight, synRate)
		s.clientTimeout = 900 * time.Millisecond // too short to retransmit a SYN
		s.run = func(r *scenarioRun) {
			r.startClients(clientGroup{name: "steady", count: int(duration / interval), interval: interval})
		}
		return s
	}
	if testing.Short() {
		runScenarios(t, newScenario(maxInFlight, lowSYNRate, 3*time.Minute))
		return
	}
	runScenarios(t,
		newScenario(10, 3, 10*time.Minute), newScenario(maxInFlight, lowSYNRate, 10*time.Minute), newScenario(0, lowSYNRate, 10*time.Minute),
		newScenario(maxInFlight, 1000, 3*time.Minute),
	)
}

func TestStalledListenerDoesNotAffectOtherPort(t *testing.T) {
	runScenarios(t, scenario{name: "flood on both ports", synRate: lowSYNRate, run: func(r *scenarioRun) {
		r.listenOnPort(slowPort) // and never accepts
		r.startFlood(slowPort, lowSYNRate)
		for range 2 * maxInFlight {
			r.clients.Go(func() {
				if c, err := r.dialWithTimeout(v4, 0, slowPort, time.Second); err == nil {
					c.Close()
				}
			})
		}
		r.startClients(clientGroup{name: "other port", count: 50, interval: 50 * time.Millisecond})
	}})
}
