package integration

import (
	"sync"
	"testing"
	"time"
)

// TestLinuxClients runs one scenario of each kind against the patched server, with
// Linux's TCP as the client. It runs in real time, so every expected outcome is independent of load.
func TestLinuxClients(t *testing.T) {
	runWithLinux := func(s scenario) {
		t.Run(s.name, func(t *testing.T) {
			s.useLinuxTCP, s.clientTimeout = true, 90*time.Second
			assertResults(t, nil, s.runVariant(t, patchedVariant))
		})
	}

	// These use most of a core, so they run alone.
	runWithLinux(newFloodScenario(0, shortenedSYNRate(highSYNRate)))
	runWithLinux(newFloodScenario(maxInFlight, shortenedSYNRate(highSYNRate)))

	// These mostly wait, so more run at once than -parallel would allow.
	var running sync.WaitGroup
	for _, s := range []scenario{
		unresponsiveClientsWithHappyEyeballs,
		refusingAndSlowHandlers.onServer(maxInFlight, lowSYNRate),
		handlerAcceptsAdoptedCookie,
		faultsWithLinuxOptions.onServer(0, lowSYNRate),
		faultsWithLinuxOptions.onServer(maxInFlight, lowSYNRate),
		faultsWithWindowsOptions.onServer(0, lowSYNRate),
		faultsWithWindowsOptions.onServer(maxInFlight, 0),
		longRoundTrip.onServer(0, lowSYNRate),
		lossyLink.onServer(maxInFlight, lowSYNRate),
		smallRouteMTU.onServer(maxInFlight, lowSYNRate),
		firewallRule.onServer(maxInFlight, lowSYNRate),
		newMigrationScenario(v4).onServer(maxInFlight, lowSYNRate),
	} {
		running.Go(func() { runWithLinux(s) })
	}
	running.Wait()
}
