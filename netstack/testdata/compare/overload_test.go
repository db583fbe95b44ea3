package integration

// Benign overload resembles a flood to a forwarder, but has no attacker.

import (
	"fmt"
	"testing"
	"time"
)

func startUnreachableDials(r *scenarioRun, perSecond int, duration time.Duration) {
	const servedInterval = 60 * time.Millisecond
	r.startClients(clientGroup{
		name: "unreachable destination", count: perSecond * int(duration/time.Second), interval: time.Second / time.Duration(perSecond),
		client: r.newClient(unreachablePort, readGreeting), expected: expectAll(reset),
	})
	r.startClients(clientGroup{name: "reachable destination", count: int(duration / servedInterval), interval: servedInterval})
}

func addUnresponsiveClients(r *scenarioRun) {
	for range 5 {
		r.injectSpoofedSYN(serverPort)
	}
	time.Sleep(2 * time.Second)
}

// startHappyEyeballsClients dials a port whose handler refuses IPv6. A cookie accepts the IPv6 attempt
// before the handler has run, so that client is reset, and expected bounds how many are.
func startHappyEyeballsClients(r *scenarioRun, count int, interval time.Duration, expected expectation) {
	ipv4Only := r.newHappyEyeballsClient(ipv4OnlyPort)
	r.startClients(clientGroup{name: "IPv4-only destination", count: count, interval: interval, client: ipv4Only, expected: expected})

	// These start afterwards, so that they don't add to the overload.
	time.Sleep(time.Duration(count)*interval + 10*time.Second)
	r.startClients(clientGroup{name: "dual-stack destination", count: 4, client: r.newHappyEyeballsClient(serverPort)})
	r.startClients(clientGroup{name: "retry over IPv4 after a reset", count: 4, client: func(f family) error {
		if err := ipv4Only(f); classifyError(err) != reset {
			return err
		}
		return r.newEchoClient(ipv4OnlyPort)(v4)
	}})
}

var unresponsiveClientsWithHappyEyeballs = scenario{
	name: "5 unresponsive clients, with Happy Eyeballs", maxInFlight: 10, expectNoCookies: true,
	run: func(r *scenarioRun) {
		expected := expectAll(served)
		if r.synRate > 0 {
			expected = expectServedOrReset(100)
		}
		addUnresponsiveClients(r)
		startHappyEyeballsClients(r, 30, 0, expected)
	},
}

var overloadScenarios = []scenario{
	{name: "5 unreachable dials a second", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
		startUnreachableDials(r, 5, 6*time.Second)
	}},
	{name: "20 unreachable dials a second", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
		startUnreachableDials(r, 20, 6*time.Second)
	}},
	{name: "port scan", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
		r.startClients(clientGroup{name: "during the scan", count: 20, interval: 100 * time.Millisecond})
		for port := range uint16(1000) { // the client stack has no such socket, so it resets each SYN-ACK
			probe := newSYN(1023)
			probe.localPort = 1000 + port
			r.deliverToServer(v4.encodePacket(probe))
			time.Sleep(2 * time.Millisecond)
		}
	}},
	{name: "health checks", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
		r.startClients(clientGroup{name: "checks", count: 200, interval: 20 * time.Millisecond, client: r.newClient(serverPort, abortConnection)})
		r.startClients(clientGroup{name: "between the checks", count: 20, interval: 200 * time.Millisecond})
	}},
	{name: "burst of 300", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
		r.startClients(clientGroup{name: "burst", count: 300})
	}},
	{name: "5 unresponsive clients", maxInFlight: 10, expectNoCookies: true, run: func(r *scenarioRun) {
		addUnresponsiveClients(r)
		r.startClients(clientGroup{name: "burst", count: 30})
	}},
	unresponsiveClientsWithHappyEyeballs,
	{name: "stall of 2.5 s", maxInFlight: 10, expectNoCookies: true, run: func(r *scenarioRun) {
		r.stallUplink(2500 * time.Millisecond)
		r.startClients(clientGroup{name: "during the stall", count: 50, interval: 50 * time.Millisecond})
	}},
	{name: "round trip of 2 s", maxInFlight: 10, roundTrip: 2 * time.Second, expectNoCookies: true, run: func(r *scenarioRun) {
		r.startClients(clientGroup{name: "steady", count: 60, interval: 100 * time.Millisecond})
	}},

	// No rule can distinguish these from a flood.
	{name: "stall of 5 s", maxInFlight: maxInFlight, run: func(r *scenarioRun) {
		r.stallUplink(5 * time.Second)
		r.startClients(clientGroup{name: "during the stall", count: 400, interval: 10 * time.Millisecond})
	}},
	{name: "stall of 5 s, with Happy Eyeballs", maxInFlight: maxInFlight, run: func(r *scenarioRun) {
		expected := expectServedOrReset(65) // the last 120 of 400 clients get a cookie in IPv6
		if r.synRate > 0 {
			expected = expectServedOrReset(100)
		}
		r.stallUplink(5 * time.Second)
		startHappyEyeballsClients(r, 400, 10*time.Millisecond, expected)
	}},
}

// repeatOverMinutes runs s several times on one server, so that state from one episode can affect the next.
func repeatOverMinutes(s scenario) scenario {
	episodeCount, runEpisode := 3, s.run
	if testing.Short() {
		episodeCount = 1
	}
	s.run = func(r *scenarioRun) {
		for episode := range episodeCount {
			if episode > 0 {
				time.Sleep(time.Minute)
			}
			runEpisode(r)
			r.clients.Wait()
		}
	}
	return s
}

func TestBenignOverload(t *testing.T) {
	var scenarios []scenario
	for _, s := range overloadScenarios {
		s.clientTimeout = 80 * time.Second // SYN retransmissions back off exponentially
		scenarios = append(scenarios, repeatOverMinutes(s))
	}
	if !testing.Short() {
		scenarios = append(scenarios, scenario{name: "3 minutes of unreachable dials", maxInFlight: maxInFlight, expectNoCookies: true, run: func(r *scenarioRun) {
			startUnreachableDials(r, 20, 3*time.Minute)
		}})
	}
	runScenarios(t, scenarios...)
}

func TestBenignOverloadDuringFlood(t *testing.T) {
	var scenarios []scenario
	for _, s := range overloadScenarios {
		s.synRate, s.expectNoCookies, s.clientTimeout = lowSYNRate, false, 20*time.Second
		scenarios = append(scenarios, repeatOverMinutes(s))
	}
	runScenarios(t, scenarios...)
}

var refusingAndSlowHandlers = scenario{name: "refusing and slow handlers", run: func(r *scenarioRun) {
	for _, port := range []uint16{refusedPort, unreachablePort} {
		r.startClients(clientGroup{
			name: fmt.Sprint("refused after ", handlerDelays[port]), count: 20, client: r.newClient(port, readGreeting), expected: expectAll(reset),
		})
	}
	r.startClients(clientGroup{name: "slow handler", count: 20, client: r.newClient(slowPort, echoBytes(100_000))})
	r.startClients(clientGroup{name: "immediate handler", count: 20, interval: 100 * time.Millisecond})
}}

func TestRefusingAndSlowHandlers(t *testing.T) {
	runScenarios(t, refusingAndSlowHandlers.onServer(maxInFlight, 0), refusingAndSlowHandlers.onServer(maxInFlight, lowSYNRate))
}
