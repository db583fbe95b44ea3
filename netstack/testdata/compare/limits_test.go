package integration

// These tests reproduce the limits that docs/gvisor.md lists, beside upstream.

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
)

func TestLimitTimestampOnSYNOnlyWithOtherOptions(t *testing.T) {
	runScenarios(t, onAllServers(scenario{name: "scale 10 and SACK", clientOptions: options{scale: 10, timestamps: true}, run: func(r *scenarioRun) {
		switch {
		case r.synRate == 0:
			runTimestampOnSYNOnly(r, expectAllOf(ioTimeout, ioTimeout))
		case r.isForwarder():
			runTimestampOnSYNOnly(r, expectAllOf(dialTimeout, reset))
		default:
			runTimestampOnSYNOnly(r, expectAllOf(served, reset))
		}
	}})...)
}

// Only the first segment can validate the cookie, and the full accept queue drops it.
func TestLimitMultiSegmentRequestAtFullAcceptQueue(t *testing.T) {
	runScenarios(t, scenario{name: "backlog 10", backlog: 10, manualStart: true, run: func(r *scenarioRun) {
		r.startListenerAfter(time.Second)
		expected := clientCounts{served: 10, reset: 20}
		r.startClients(clientGroup{name: "burst", count: 30, client: r.newClient(serverPort, echoBytes(10_000)), expected: expectCounts(expected, expected)})
	}})
}

// forEachVariantListener passes test a scripted listener in virtual time. A backlog of 1 always sends cookies.
func forEachVariantListener(t *testing.T, backlog int, test func(t *testing.T, v stackVariant, listener socket)) {
	forEachFamily(t, func(t *testing.T, f family) {
		forEachVariant(t, func(t *testing.T, v stackVariant) { test(t, v, newHost(t, f, v.options).listen(backlog)) })
	})
}

func TestLimitReusedTupleAndISN(t *testing.T) {
	forEachVariantListener(t, 1, func(t *testing.T, v stackVariant, listener socket) {
		h := listener.host
		newRequest := func() segment { return h.exchangeSYN(newSYN(50000)).newReply(ack, "hello") }
		assertServed := func(request segment) {
			h.injectSegment(request)
			conn := listener.accept()
			assert.Equal(t, "hello", conn.read())
			h.closePassively(conn, request)
		}
		assertServed(newRequest())
		time.Sleep(time.Second)
		if v.patched {
			h.requireRejected(newRequest())
			time.Sleep(1 << 37) // the next period has a new cookie
		}
		assertServed(newRequest())
	})
}

func TestLimitCookieIgnoresDeferAccept(t *testing.T) {
	for name, backlog := range map[string]int{"cookie": 1, "no cookie": 10} {
		t.Run(name, func(t *testing.T) {
			forEachVariantListener(t, backlog, func(t *testing.T, _ stackVariant, listener socket) {
				h := listener.host
				h.requireNoError(listener.SetSockOpt(new(tcpip.TCPDeferAcceptOption(time.Minute))))
				h.exchangeSegment(h.exchangeSYN(newSYN(50000)).newReply(ack, ""))
				_, _, err := listener.Accept(nil)
				assert.Equal(t, backlog == 1, err == nil, "Accept before any data returned %v", err)
			})
		})
	}
}

func TestLimitCookieISNDoesNotIncreaseAfterTimeWait(t *testing.T) {
	const tupleCount = 64
	for name, backlog := range map[string]int{"cookie": 1, "no cookie": tupleCount + 1} {
		t.Run(name, func(t *testing.T) {
			forEachVariantListener(t, backlog, func(t *testing.T, _ stackVariant, listener socket) {
				h, increasedCount := listener.host, 0
				for port := range uint16(tupleCount) {
					clientSYN := newSYN(50000 + port)
					h.injectSegment(h.exchangeSYN(clientSYN).newReply(ack, ""))
					serverFIN := h.closeActively(listener.accept())
					time.Sleep(10 * time.Millisecond)
					clientSYN.seq = serverFIN.ack + 2
					if int32(h.exchangeSYN(clientSYN).seq-serverFIN.seq) > 0 {
						increasedCount++
					}
					clientSYN.flags, clientSYN.seq = rst, clientSYN.seq+1
					h.exchangeSegment(clientSYN)
				}
				assert.Equal(t, backlog > 1, increasedCount == tupleCount, "%d of %d ISNs increased", increasedCount, tupleCount)
			})
		})
	}
}

func TestLimitMSSRounding(t *testing.T) {
	forEachVariant(t, func(t *testing.T, v stackVariant) {
		expected := map[uint16]int{300: 536, 1300: 1300, 1339: 1300, 1380: 1300, 1460: 1460}
		if v.patched {
			expected = map[uint16]int{300: 216, 1300: 1220, 1339: 1220, 1380: 1340, 1460: 1460}
		}
		for offered, encoded := range expected {
			h := newHost(t, v4, v.options)
			listener := h.listen(1)
			h.injectSegment(h.exchangeSYN(options{mss: offered, scale: noScale}.newSYN(50000)).newReply(ack, ""))
			listener.accept().write(strings.Repeat("x", mtu))
			assert.Len(t, h.readSegment().data, encoded, "segment size for MSS %d", offered)
		}
	})
}

// Each spoofed SYN gets a SYN-ACK, which competes with a download for the uplink.
func TestLimitCookiesConsumeUplink(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	forEachVariant(t, func(t *testing.T, v stackVariant) {
		e := newEnvironment(t, environmentConfig{maxInFlight: maxInFlight, uplinkRate: 5e6, serve: func(c net.Conn) {
			for chunk := make([]byte, 1<<16); ; {
				if _, err := c.Write(chunk); err != nil {
					return
				}
			}
		}}, v)
		c, err := e.dialWithTimeout(v4, 0, serverPort, 10*time.Second)
		require.NoError(t, err)
		defer c.Close()
		e.startSpoofing(serverPort, highSYNRate)
		byteCount, _ := io.Copy(io.Discard, c)

		stats := e.tcpStats()
		t.Logf("%d kB in 10 s; %d cookies for %d SYNs", byteCount/1000, stats.ListenOverflowSynCookieSent.Value(), e.spoofedSYNCount.Load())
		if v.patched {
			assert.Greater(t, stats.ListenOverflowSynCookieSent.Value(), uint64(7*highSYNRate), "cookies, which begin after about 2 s")
			assert.Less(t, byteCount, int64(3e6))
			assert.Greater(t, byteCount, int64(1e5))
		} else {
			assert.Greater(t, byteCount, int64(5e6))
		}
	})
}

// Cookies need 128 old half-open connections, and a forwarder adds at most maxInFlight a second.
func TestLimitCookiesBeginSlowlyWithSmallMaxInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		newEnvironment(t, environmentConfig{maxInFlight: 10, synRate: 1000}, patchedVariant)
		assert.InDelta(t, 13, time.Since(start).Seconds(), 0.5)
	})
}

// A handler that waits for its own dial has sent no SYN-ACK, so its request never becomes an old half-open connection.
func TestLimitFloodOfUnreachableDialsBringsNoCookies(t *testing.T) {
	skipIfShort(t)
	runScenarios(t, scenario{name: "forwarder", maxInFlight: maxInFlight, expectNoCookies: true, clientTimeout: 2 * time.Second, run: func(r *scenarioRun) {
		r.startSpoofing(unreachablePort, 1000)
		time.Sleep(30*time.Second + 500*time.Millisecond) // every 3 s, the flood replaces its handlers within 128 ms
		r.startClients(clientGroup{name: "clients", count: 20, expected: expectAllOf(dialTimeout, dialTimeout)})
	}})
}
