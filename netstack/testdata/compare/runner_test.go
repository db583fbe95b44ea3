package integration

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A scenario runs groups of clients against a server.
type scenario struct {
	name string
	environmentConfig
	clientTimeout   time.Duration // from the start of a client's dial; 15 s if 0
	expectNoCookies bool          // the patched server must send none
	run             func(*scenarioRun)
}

// A clientGroup is count clients that start interval apart, in alternating families.
type clientGroup struct {
	name     string
	count    int
	interval time.Duration
	client   clientFunc  // an echo client of serverPort if nil
	expected expectation // if nil, the patched server must serve all, so none is worse off than with upstream
}

type groupResult struct {
	counts   clientCounts
	expected expectation
}

// A scenarioRun is a scenario in progress on one variant.
type scenarioRun struct {
	*environment
	clientTimeout time.Duration
	clients       sync.WaitGroup

	resultsMutex sync.Mutex
	results      map[string]groupResult
}

func newScenarioRun(t testing.TB, s scenario, v stackVariant) *scenarioRun {
	return &scenarioRun{
		environment:   newEnvironment(t, s.environmentConfig, v),
		clientTimeout: cmp.Or(s.clientTimeout, 15*time.Second),
		results:       map[string]groupResult{},
	}
}

// startClients returns immediately. Groups with the same name are counted together.
func (r *scenarioRun) startClients(g clientGroup) {
	if g.client == nil {
		g.client = r.newEchoClient(serverPort)
	}
	if g.expected == nil {
		g.expected = expectAll(served)
	}
	r.resultsMutex.Lock()
	defer r.resultsMutex.Unlock()
	if _, ok := r.results[g.name]; !ok {
		r.results[g.name] = groupResult{clientCounts{}, g.expected}
	}
	counts := r.results[g.name].counts
	for i := range g.count {
		r.clients.Go(func() {
			time.Sleep(time.Duration(i) * g.interval)
			err := g.client(r.families[i%len(r.families)])
			r.resultsMutex.Lock()
			defer r.resultsMutex.Unlock()
			counts[classifyError(err)]++
		})
	}
}

// runClients returns when all of the run's clients have finished.
func (r *scenarioRun) runClients(g clientGroup) {
	r.startClients(g)
	r.clients.Wait()
}

func (s scenario) runVariant(t *testing.T, v stackVariant) map[string]groupResult {
	r := newScenarioRun(t, s, v)
	s.run(r)
	r.clients.Wait()
	require.NotEmpty(t, r.results, "the scenario started no clients")
	if s.expectNoCookies && v.patched {
		assert.Zero(t, r.tcpStats().ListenOverflowSynCookieSent.Value(), "cookies sent")
	}
	return r.results
}

func assertResults(t *testing.T, upstream, patched map[string]groupResult) {
	for _, name := range slices.Sorted(maps.Keys(patched)) {
		t.Run(name, func(t *testing.T) {
			t.Logf("upstream %v, patched %v", upstream[name].counts, patched[name].counts)
			require.Positive(t, patched[name].counts.total())
			patched[name].expected(t, upstream[name].counts, patched[name].counts)
		})
	}
}

// runScenarios runs each scenario on both variants, in virtual time.
func runScenarios(t *testing.T, scenarios ...scenario) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			results := map[string]map[string]groupResult{}
			forEachVariant(t, func(t *testing.T, v stackVariant) { results[v.name] = s.runVariant(t, v) })
			if len(results) < len(stackVariants) {
				t.Skip("a variant didn't run to completion")
			}
			assertResults(t, results[upstreamVariant.name], results[patchedVariant.name])
		})
	}
}

// skipIfShort skips a test that is slow under the race detector, and whose code paths other tests also run.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// onServer returns s with a forwarder, or with a listener if maxInFlight is 0.
func (s scenario) onServer(maxInFlight, synRate int) scenario {
	s.maxInFlight, s.synRate, s.expectNoCookies = maxInFlight, synRate, synRate == 0
	server := "listener"
	if s.isForwarder() {
		server = "forwarder"
	}
	if synRate > 0 {
		server += " in a flood"
	}
	s.name = strings.TrimPrefix(s.name+", "+server, ", ")
	return s
}

// onFloodedServers repeats each scenario with a listener and a forwarder, in a flood.
func onFloodedServers(scenarios ...scenario) (all []scenario) {
	for _, s := range scenarios {
		all = append(all, s.onServer(0, lowSYNRate), s.onServer(maxInFlight, lowSYNRate))
	}
	return all
}

// onAllServers repeats each scenario with a listener and a forwarder, in a flood and, except with -short, without one.
func onAllServers(scenarios ...scenario) []scenario {
	all := onFloodedServers(scenarios...)
	if testing.Short() {
		return all
	}
	for _, s := range scenarios {
		all = append(all, s.onServer(0, 0), s.onServer(maxInFlight, 0))
	}
	return all
}
