package integration

import (
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const bulkSize = 10_000_000

// A bulkTransfer moves bulkSize bytes in one direction.
type bulkTransfer struct {
	name   string
	serve  func(net.Conn)
	client clientStep
}

func readBulk(r io.Reader) error {
	_, err := io.CopyN(io.Discard, r, bulkSize)
	return err
}

var bulkTransfers = []bulkTransfer{
	{
		name:   "download",
		serve:  func(c net.Conn) { c.Write(make([]byte, bulkSize)) },
		client: func(c clientConn) error { return readBulk(c) },
	},
	{
		name:   "upload",
		serve:  func(c net.Conn) { readBulk(c); io.WriteString(c, greeting) },
		client: func(c clientConn) error { c.Write(make([]byte, bulkSize)); return readGreeting(c) },
	},
}

// measureSeconds returns the virtual time that one connection takes, by cookie if c has a flood.
func (b bulkTransfer) measureSeconds(t *testing.T, c environmentConfig, v stackVariant) (seconds float64) {
	synctest.Test(t, func(t *testing.T) {
		c.serve = b.serve
		e := newEnvironment(t, c, v)
		start := time.Now()
		conn, err := e.dialWithTimeout(v4, 0, serverPort, time.Minute)
		require.NoError(t, err)
		require.NoError(t, runStepsAndClose(conn, b.client))
		seconds = time.Since(start).Seconds()
		require.EqualValues(t, min(c.synRate, 1), e.tcpStats().ListenOverflowSynCookieRcvd.Value(), "connections by cookie")
	})
	return seconds
}

// TestBulkTransferTime moves 10 MB over a round trip of 100 ms. The windows and the
// round trip determine the result, and the processor doesn't, so it runs in virtual time.
func TestBulkTransferTime(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	clients := map[string]options{"Linux": linuxOptions, "Windows": windowsOptions}
	for server, maxInFlight := range map[string]int{"listener": 0, "forwarder": maxInFlight} {
		for client, clientOptions := range clients {
			for _, transfer := range bulkTransfers {
				t.Run(fmt.Sprintf("%s/%s/%s", server, client, transfer.name), func(t *testing.T) {
					t.Parallel()
					c := environmentConfig{maxInFlight: maxInFlight, clientOptions: clientOptions, roundTrip: 100 * time.Millisecond, families: []family{v4}}
					baseline := transfer.measureSeconds(t, c, upstreamVariant)
					c.synRate = lowSYNRate
					patched := transfer.measureSeconds(t, c, patchedVariant)
					t.Logf("upstream without a flood %.2f s, patched in a flood %.2f s, ratio %.2f", baseline, patched, patched/baseline)
					assert.LessOrEqual(t, patched/baseline, 1.1)

					if !c.isForwarder() { // an upstream forwarder serves no client in a flood
						upstream := transfer.measureSeconds(t, c, upstreamVariant)
						t.Logf("upstream in a flood %.2f s", upstream)
						assert.Greater(t, upstream/baseline, 5.0, "upstream's cookie loses the window scale")
					}
				})
			}
		}
	}
}
