package integration

// These tests measure the whole process, so none is parallel.

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/refs"
)

func measureLiveHeap() int {
	runtime.GC()
	runtime.GC() // the second cycle empties each sync.Pool
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestPatchAddsUnder4KiBPerStack(t *testing.T) {
	const stackCount = 100
	var sizes [2]int
	for range 2 { // the first round includes one-time initialization
		for i, v := range stackVariants {
			before := measureLiveHeap()
			for range stackCount {
				h := newHost(t, v4, v.options)
				h.setAlwaysUseCookies(true)
				h.listen(10)
				h.exchangeSYN(newSYN(50000))
				h.dial().Abort()
				h.link.Drain()
			}
			sizes[i] = (measureLiveHeap() - before) / stackCount
		}
	}
	t.Logf("a stack that has dialed and sent a cookie: %d bytes upstream, %+d patched", sizes[0], sizes[1]-sizes[0])
	assert.Less(t, sizes[1]-sizes[0], 4096)
}

func TestFloodAddsNoMemoryOrHandlersToForwarder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEnvironment(t, environmentConfig{maxInFlight: maxInFlight, synRate: lowSYNRate}, patchedVariant)
		synCount := 1_000_000
		if testing.Short() {
			synCount = 10_000
		}
		synctest.Wait()
		before := measureLiveHeap()
		for range synCount {
			e.injectSpoofedSYN(serverPort)
		}
		growth := measureLiveHeap() - before
		t.Logf("%d spoofed SYNs grew the heap by %d bytes", synCount, growth)
		assert.GreaterOrEqual(t, e.tcpStats().ListenOverflowSynCookieSent.Value(), uint64(synCount))
		assert.Less(t, growth, 100_000)
		assert.EqualValues(t, e.expectedSpoofedHandlers(), e.handlerCount.Load())
	})
}

// gVisor counts live buffers for the whole process, so each case runs in a subprocess.
func TestClosingDuringFloodLeaksNothing(t *testing.T) {
	const subprocessVariable = "NETSEQ_SUBPROCESS"
	for _, v := range stackVariants {
		for _, maxInFlight := range []int{0, maxInFlight} {
			t.Run(fmt.Sprint(v.name, ",maxInFlight=", maxInFlight), func(t *testing.T) {
				if os.Getenv(subprocessVariable) != "" {
					refs.SetLeakMode(refs.LeaksPanic)
					synctest.Test(t, func(t *testing.T) { closeDuringFlood(t, v, maxInFlight) }) // fails if a goroutine remains
					assert.NotPanics(t, refs.DoRepeatedLeakCheck)
					return
				}
				subprocess := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m", "-test.v")
				subprocess.Env = append(os.Environ(), subprocessVariable+"=1")
				out, err := subprocess.CombinedOutput()
				require.NoError(t, err, "%.5000s", out)
				assert.Contains(t, string(out), "--- PASS: "+t.Name())
			})
		}
	}
}

func closeDuringFlood(t *testing.T, v stackVariant, maxInFlight int) {
	r := newScenarioRun(t, scenario{maxInFlight: maxInFlight, synRate: 1000, clientTimeout: 2 * time.Second}, v)

	// When the stack closes, some clients are established, some have pending handlers, and some are queued.
	r.startClients(clientGroup{name: "established", count: 20, client: r.newClient(serverPort, echoShortRequest, readGreeting)})
	time.Sleep(300 * time.Millisecond)
	r.startClients(clientGroup{name: "pending", count: 300, client: r.newEchoClient(unreachablePort)})
	time.Sleep(500 * time.Millisecond)
	r.stop()
	r.stack.Destroy()
	r.clients.Wait()
}
