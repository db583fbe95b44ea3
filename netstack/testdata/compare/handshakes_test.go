package integration

import (
	"maps"
	"slices"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
)

const (
	finalACKLost            = "final ACK lost"
	synACKTimestampStripped = "SYN-ACK timestamp stripped"
)

// newHandshakeFaults returns faults by name, each of which affects one packet of a handshake.
func newHandshakeFaults() map[string]fault {
	faults := map[string]fault{
		"SYN timestamp stripped":    newStripFault(packet.isSYN, header.TCPOptionTS),
		"SYN window scale stripped": newStripFault(packet.isSYN, header.TCPOptionWS),
		"SYN SACK stripped":         newStripFault(packet.isSYN, header.TCPOptionSACKPermitted),
		"SYN-ACK SACK stripped":     newStripFault(packet.isSYNACK, header.TCPOptionSACKPermitted),
		synACKTimestampStripped:     newStripFault(packet.isSYNACK, header.TCPOptionTS),
	}
	for packetName, matches := range map[string]func(packet) bool{
		"SYN": packet.isSYN, "SYN-ACK": packet.isSYNACK, "final ACK": packet.isClientACK, "first data": packet.isClientData,
	} {
		for faultName, delays := range map[string][]time.Duration{
			"lost": nil, "duplicated": {0, 0}, "duplicated late": {0, 300 * time.Millisecond}, "reordered": {1500 * time.Millisecond},
		} {
			faults[packetName+" "+faultName] = newFirstPacketFault(matches, delays)
		}
	}
	return faults
}

// startClientPerFault starts a client in each family for each handshake fault.
func startClientPerFault(r *scenarioRun, exceptions map[string]expectation, steps ...clientStep) {
	const firstPort = 20000
	faults := newHandshakeFaults()
	names := slices.Sorted(maps.Keys(faults))
	r.setFault(func(p packet) []time.Duration { return faults[names[p.flow().port-firstPort]](p) })

	// A half-open connection drops an ACK that lacks the negotiated timestamp (RFC 7323, section 3.2).
	if r.synRate == 0 && r.clientOptions.timestamps {
		exceptions[synACKTimestampStripped] = expectAllOf(ioTimeout, ioTimeout)
	}
	for i, name := range names {
		r.startClients(clientGroup{
			name: name, count: len(r.families), client: r.newClientFrom(uint16(firstPort+i), serverPort, steps...), expected: exceptions[name],
		})
	}
}

// The first request is one segment, and the second is large enough to need the right window scale.
func runClientSpeaksFirst(r *scenarioRun) {
	startClientPerFault(r, map[string]expectation{}, echoShortRequest, echoBytes(70_000))
}

var (
	faultsWithLinuxOptions   = scenario{name: "faults with Linux's options", run: runClientSpeaksFirst}
	faultsWithWindowsOptions = scenario{name: "faults with Windows's options", clientOptions: windowsOptions, run: runClientSpeaksFirst}
	faultsWithServerGreeting = scenario{name: "faults when the server speaks first", serve: serveGreetingAndEcho, run: func(r *scenarioRun) {
		exceptions := map[string]expectation{}
		switch { // a cookie's SYN-ACK is never retransmitted
		case r.synRate > 0 && r.isForwarder():
			exceptions[finalACKLost] = expectAllOf(dialTimeout, ioTimeout)
		case r.synRate > 0:
			exceptions[finalACKLost] = expectAllOf(ioTimeout, ioTimeout)
		}
		startClientPerFault(r, exceptions, readGreeting, echoShortRequest)
	}}
)

func TestHandshakeFaults(t *testing.T) {
	runScenarios(t, onAllServers(faultsWithLinuxOptions, faultsWithWindowsOptions, faultsWithServerGreeting)...)
}
