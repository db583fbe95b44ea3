package integration

import (
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

func runSmallBurst(r *scenarioRun) { r.startClients(clientGroup{name: "burst", count: 20}) }

func runMegabyteEcho(r *scenarioRun) {
	r.startClients(clientGroup{name: "with window scale and SACK", count: 2, client: r.newClient(serverPort, checkWindowScaleAndSACK, echoBytes(1e6))})
}

var (
	longRoundTrip = scenario{name: "1 MB at 250 ms with Windows's options", roundTrip: 250 * time.Millisecond, clientOptions: windowsOptions, run: runMegabyteEcho}

	lossyLink = scenario{name: "1 MB with 1% loss", clientTimeout: 30 * time.Second, run: func(r *scenarioRun) {
		packetCount := 0
		r.setFault(newDropFault(func(p packet) bool {
			packetCount++
			return packetCount%100 == 0 && len(p.Payload()) > 0
		}))
		runMegabyteEcho(r)
	}}

	smallRouteMTU = scenario{name: "route MTU", run: func(r *scenarioRun) {
		const routeMTU = 1300
		r.stack.SetRouteTable([]tcpip.Route{
			{Destination: header.IPv4EmptySubnet, NIC: nicID, MTU: routeMTU}, {Destination: header.IPv6EmptySubnet, NIC: nicID, MTU: routeMTU},
		})
		r.setFault(newDropFault(func(p packet) bool { return len(p.bytes) > routeMTU }))
		r.startClients(clientGroup{name: "behind an MTU black hole", count: 2, client: r.newClient(serverPort, echoBytes(100_000))})
	}}

	firewallRule = scenario{name: "firewall rule", run: func(r *scenarioRun) {
		table := r.stack.IPTables().GetTable(stack.FilterID, true)
		table.Rules[table.BuiltinChains[stack.Input]].Target = &stack.DropTarget{NetworkProtocol: v6.protocol}
		r.stack.IPTables().ForceReplaceTable(stack.FilterID, table, true)
		r.startClients(clientGroup{name: "allowed", count: 5, client: r.newEchoClient(serverPort).withFamily(v4)})
		r.startClients(clientGroup{name: "blocked", count: 5, expected: expectAllOf(dialTimeout, dialTimeout), client: func(family) error {
			c, err := r.dialWithTimeout(v6, 0, serverPort, 3*time.Second)
			if err != nil {
				return err
			}
			return c.Close()
		}})
	}}
)

func TestNetworkConditions(t *testing.T) {
	runScenarios(t, onAllServers(
		scenario{name: "IPv4 only", families: []family{v4}, run: runSmallBurst},
		scenario{name: "IPv6 only", families: []family{v6}, run: runSmallBurst},
		longRoundTrip, lossyLink, smallRouteMTU, firewallRule,
	)...)
}
