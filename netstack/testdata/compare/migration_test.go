package integration

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
)

// newMigrationScenario moves a connection to a stack that is restored from a checkpoint.
// A checkpoint can't hold a socket that has a waiter, so nothing serves the connection until then.
func newMigrationScenario(f family) scenario {
	return scenario{name: "checkpoint in " + f.name, families: []family{f}, manualStart: true, run: func(r *scenarioRun) {
		var (
			accept          func() socket
			runningHandlers atomic.Int64
		)
		if r.isForwarder() {
			accepted := make(chan socket, 1)
			accept = func() socket { return receiveOrFail(r, accepted) }
			handler := newAcceptingHandler(r.host, accepted)
			runningHandlers.Store(int64(r.expectedSpoofedHandlers() + 1))
			r.variant.installForwarder(r.stack, r.maxInFlight, func(request forwarderRequest) {
				handler(request)
				runningHandlers.Add(-1)
			})
		} else {
			accept = r.listenOnPort(serverPort).accept
		}
		if r.synRate > 0 {
			r.startFlood(serverPort, r.synRate)
		}

		c, err := r.dial(f, 0, serverPort)
		if err == nil {
			r.migrateToRestoredStack(accept(), &runningHandlers)
		}
		r.startClients(clientGroup{name: "after the restore", count: 1, client: func(family) error {
			if err != nil {
				return err
			}
			return runStepsAndClose(c, echoBytes(200_000))
		}})
	}}
}

func (e *environment) migrateToRestoredStack(conn socket, runningHandlers *atomic.Int64) {
	// Pausing a stack doesn't pause its handshakes or handlers, which would modify it while it is saved.
	e.blockIngress()
	require.Eventually(e, func() bool {
		e.abortHalfOpenEndpoints()
		return runningHandlers.Load() == 0
	}, waitTimeout, 10*time.Millisecond, "handlers are still running")

	h, sockets := restoreCheckpoint(e.TB, e.families[0], e.variant.options, e.saveCheckpoint(conn))
	e.setServerHost(h)
	go e.serveAndClose(gonet.NewTCPConn(sockets[0].queue, sockets[0].Endpoint))
}

func TestConnectionSurvivesCheckpoint(t *testing.T) {
	runScenarios(t, onAllServers(newMigrationScenario(v4), newMigrationScenario(v6))...)
}
