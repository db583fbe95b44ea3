package integration

// These tests delay or duplicate what follows a cookie: the client's ACK, or the server's accept.

import (
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// expectServedByBoth exempts only an upstream forwarder in a flood, which has no cookies.
func (r *scenarioRun) expectServedByBoth() expectation {
	if r.isForwarder() && r.synRate > 0 {
		return expectAll(served)
	}
	return expectAllOf(served, served)
}

// assertCookieConnections guards against a scenario that passes without cookies.
func (r *scenarioRun) assertCookieConnections(minCount uint64) {
	if r.synRate > 0 && r.variant.patched {
		assert.GreaterOrEqual(r, r.tcpStats().ListenOverflowSynCookieRcvd.Value(), minCount, "connections by cookie")
	}
}

func TestFirstWriteLongAfterLostFinalACK(t *testing.T) {
	skipIfShort(t)
	runScenarios(t, onAllServers(scenario{clientTimeout: 3 * time.Minute, run: func(r *scenarioRun) {
		r.setFault(newFirstPacketFault(packet.isClientACK, nil))
		r.runClients(clientGroup{
			name: "idle for 120 s", count: 120, interval: 1200 * time.Millisecond, // together, longer than a cookie period
			client: r.newClient(serverPort, idleFor(120*time.Second), echoShortRequest), expected: r.expectServedByBoth(),
		})
		r.assertCookieConnections(110) // a few clients arrive as the flood's handshakes time out
	}})...)
}

// Upstream's cookies last from 128 to 192 s, and ours from 135 to 273 s.
func TestCookieLifetime(t *testing.T) {
	skipIfShort(t)
	const clientCount = 138 // one in each second of a cookie period
	expectLifetimes := func(age time.Duration) expectation {
		assertServed := func(t *testing.T, counts clientCounts, minLifetime, maxLifetime time.Duration) {
			assert.Equal(t, clientCount, counts[served]+counts[reset])
			assert.Equal(t, age <= minLifetime, counts[reset] == 0, "all served, with a minimum lifetime of %v", minLifetime)
			assert.Equal(t, age >= maxLifetime, counts[served] == 0, "none served, with a maximum lifetime of %v", maxLifetime)
		}
		return func(t *testing.T, upstream, patched clientCounts) {
			assertServed(t, upstream, 128*time.Second, 192*time.Second)
			assertServed(t, patched, 135*time.Second, 273*time.Second)
			assert.GreaterOrEqual(t, patched[served], upstream[served])
		}
	}
	runScenarios(t, scenario{name: "listener", backlog: 1, clientTimeout: 5 * time.Minute, run: func(r *scenarioRun) {
		r.setFault(newFirstPacketFault(packet.isClientACK, nil))
		for _, seconds := range []time.Duration{128, 130, 135, 137, 160, 190, 192, 271, 273} {
			age := seconds * time.Second
			r.startClients(clientGroup{
				name: fmt.Sprintf("age %d s", seconds), count: clientCount, interval: time.Second, expected: expectLifetimes(age),
				client: r.newClient(serverPort, idleFor(age-2*r.delay), echoShortRequest),
			})
			time.Sleep(time.Millisecond) // so that no two ACKs compete for the backlog
		}
	}})
}

// startListenerAfter starts a listener that accepts nothing until delay has passed.
func (r *scenarioRun) startListenerAfter(delay time.Duration) {
	listener := r.listenOnPort(serverPort)
	time.AfterFunc(delay, func() { r.runAcceptLoop(listener) })
}

func TestListenerThatAcceptsNothingFor90Seconds(t *testing.T) {
	var scenarios []scenario
	for start := time.Duration(0); start < 140*time.Second; start += 15 * time.Second { // throughout a cookie period
		scenarios = append(scenarios, scenario{
			name: fmt.Sprint("at ", start), backlog: 10, manualStart: true, clientTimeout: 5 * time.Minute,
			run: func(r *scenarioRun) {
				time.Sleep(start)
				r.startListenerAfter(90 * time.Second)
				r.runClients(clientGroup{name: "burst", count: 19, expected: expectAllOf(served, served)})
				assert.Positive(r, r.tcpStats().ListenOverflowAckDrop.Value(), "cookie ACKs dropped at the full accept queue")
			},
		})
	}
	runScenarios(t, scenarios...)
}

// A client whose SYN-ACK has no timestamp sends none after its SYN.
func runTimestampOnSYNOnly(r *scenarioRun, expected expectation) {
	r.setFault(newStripFault(packet.isSYNACK, header.TCPOptionTS))
	r.runClients(clientGroup{name: "clients", count: 20, client: r.newClient(serverPort, echoShortRequest, echoBytes(70_000)), expected: expected})
}

func TestTimestampOnSYNOnly(t *testing.T) {
	runScenarios(t, onFloodedServers(scenario{name: "scale 7 and SACK", run: func(r *scenarioRun) {
		runTimestampOnSYNOnly(r, r.expectServedByBoth())
		r.assertCookieConnections(20)
	}})...)
}

// delaySYNACKs makes each client acknowledge its first SYN-ACK only after its retransmitted SYN has arrived.
// The flood ends in between, so the first SYN gets a cookie and the second doesn't.
func (r *scenarioRun) delaySYNACKs(otherPackets fault) {
	r.setFault(func(p packet) []time.Duration {
		if p.isSYNACK() {
			return []time.Duration{1500 * time.Millisecond}
		}
		return otherPackets(p)
	})
	time.AfterFunc(500*time.Millisecond, r.endFlood)
}

func TestLateDuplicateRequestIsReadOnce(t *testing.T) {
	const clientCount, duplicateDelay = 2, 5 * time.Second
	newScenario := func(name string, adoptCookie bool) scenario {
		return scenario{name: name, run: func(r *scenarioRun) {
			var requestCount atomic.Int64
			r.serve = func(c net.Conn) {
				if n, _ := io.CopyN(c, c, shortRequestSize); n == shortRequestSize {
					requestCount.Add(1)
				}
				serveEcho(c) // until the client closes, so that the server has no TIME-WAIT state
			}
			duplicateRequest := newFirstPacketFault(packet.isClientData, []time.Duration{0, duplicateDelay})
			if adoptCookie {
				r.delaySYNACKs(duplicateRequest)
			} else {
				r.setFault(duplicateRequest)
			}
			r.runClients(clientGroup{name: "clients", count: clientCount})
			time.Sleep(2 * duplicateDelay)

			readsPerRequest := 1
			switch {
			case r.variant.patched:
				assert.GreaterOrEqual(r, r.tcpStats().ListenOverflowSynCookieSent.Value(), uint64(clientCount))
			case !r.isForwarder():
				readsPerRequest = 2
			case !adoptCookie:
				readsPerRequest = 0 // the flood excludes all clients
			}
			assert.EqualValues(r, readsPerRequest*clientCount, requestCount.Load(), "requests read")
		}}
	}
	runScenarios(t, onFloodedServers(newScenario("cookie", false), newScenario("adopted cookie", true))...)
}

// The client only reads, so it sends nothing that could elicit a RST.
func TestHandlerRefusesAfterClientAcknowledgedCookie(t *testing.T) {
	newScenario := func(name string, port uint16, upstreamOutcome outcome) scenario {
		return scenario{name: name, maxInFlight: maxInFlight, synRate: lowSYNRate, clientTimeout: 10 * time.Minute, run: func(r *scenarioRun) {
			r.delaySYNACKs(passPacket)
			r.runClients(clientGroup{name: "clients", count: 2, client: r.newClient(port, readGreeting), expected: expectAllOf(upstreamOutcome, reset)})
			if r.variant.patched {
				assert.EqualValues(r, 2, r.handlerCount.Load()-r.spoofedHandlerCount.Load(), "handlers for 2 clients")
			}
		}}
	}
	runScenarios(t, newScenario("Complete(true)", unreachablePort, reset), newScenario("Complete(false)", ignoredPort, dialTimeout))
}

// The client only reads, so the handler's SYN-ACK must elicit the ACK that completes the handshake.
var handlerAcceptsAdoptedCookie = scenario{
	name: "handler accepts an adopted cookie", maxInFlight: maxInFlight, synRate: lowSYNRate, serve: serveGreetingAndEcho,
	run: func(r *scenarioRun) {
		r.delaySYNACKs(passPacket)
		r.runClients(clientGroup{name: "clients", count: 2, client: r.newClient(slowPort, readGreeting, echoBytes(70_000))})
		assert.EqualValues(r, 2, r.handlerCount.Load()-r.spoofedHandlerCount.Load(), "handlers for 2 clients")
	},
}

func TestHandlerAcceptsAfterClientAcknowledgedCookie(t *testing.T) {
	runScenarios(t, handlerAcceptsAdoptedCookie)
}

func TestHandlersThatCompleteOnlyOnClose(t *testing.T) {
	const clientCount, excess = 150, 150 - maxInFlight
	s := scenario{clientTimeout: 6 * time.Minute, run: func(r *scenarioRun) {
		admitted := clientCounts{served: maxInFlight, dialTimeout: excess}
		expected := expectCounts(admitted, admitted)
		if r.synRate > 0 {
			expected = expectCounts(clientCounts{dialTimeout: clientCount}, clientCounts{served: maxInFlight, reset: excess})
		}
		r.startClients(clientGroup{
			name: "open for 5 minutes", count: clientCount, expected: expected,
			client: r.newClient(completeOnClosePort, echoShortRequest, idleFor(5*time.Minute)),
		})
	}}
	runScenarios(t, s.onServer(maxInFlight, 0), s.onServer(maxInFlight, lowSYNRate))
}

// The last of these clients waits in the queue for 150 s.
func TestSlowHandlersDrainQueueBeforeTimeout(t *testing.T) {
	runScenarios(t, scenario{name: "25 s handlers", maxInFlight: maxInFlight, synRate: lowSYNRate, clientTimeout: 4 * time.Minute, run: func(r *scenarioRun) {
		r.runClients(clientGroup{name: "burst", count: 800, client: r.newEchoClient(verySlowPort)})
		r.assertCookieConnections(800)
	}})
}
