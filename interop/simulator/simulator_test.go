package simulator

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

var local, remote = netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("192.0.2.2:50000")

func runNetwork(t *testing.T, seed uint64, hostCount, connections int) *Network {
	n, err := New(seed, hostCount)
	require.NoError(t, err)
	require.NoError(t, n.Run(connections))
	return n
}

func formatDigest(n *Network) string { return fmt.Sprintf("%x", n.Digest()) }

// The digest is pinned, so every run and architecture must give the same numbers.
func TestSimulatorReplays(t *testing.T) {
	assert.Equal(t, "e493a97739bedb4168f56c26ac1d07beaff2498082c23f45c582feb411f89f36", formatDigest(runNetwork(t, 2017, 100_000, 300_000)))
	assert.NotEqual(t, formatDigest(runNetwork(t, 1, 10, 10)), formatDigest(runNetwork(t, 2, 10, 10)))
}

// A simulator in another language gets its numbers from netseq gen, with the same key file.
func TestHostsAgreeWithGen(t *testing.T) {
	const ns = 1_500_000_000
	keyBytes, keyFile := [16]byte{1, 2, 3, 15: 16}, filepath.Join(t.TempDir(), "run.key")
	require.NoError(t, os.WriteFile(keyFile, fmt.Appendf(nil, "%x\n", keyBytes), 0o600))
	runKey, ids := siphash.KeyFromBytes(keyBytes), []uint64{0, 1, 7, 1<<63 - 1}

	var flows strings.Builder
	var keys []siphash.Key
	expected := "local,remote,tcp_seq,ts_offset,dccp_seq,port_offset\n"
	for _, id := range ids {
		h, err := newHost(runKey, id, ephemeral.PerDestination, func() time.Time { return time.Unix(0, ns) })
		require.NoError(t, err)
		keys = append(keys, h.generator.Key(), h.jar.Keys()[0])
		isn, err := h.generator.TCP(local, remote)
		require.NoError(t, err)
		dccp, err := h.generator.DCCP(local, remote)
		require.NoError(t, err)
		offset := h.generator.IPv4PortEphemeral(local.Addr().As4(), remote.Addr().As4(), remote.Port())
		fmt.Fprintln(&flows, local, remote, ns, id)
		expected += fmt.Sprintf("%v,%v,%d,%d,%d,%d\n", local, remote, isn.Seq, isn.TSOffset, dccp, offset)
	}
	for i, key := range keys {
		assert.False(t, slices.ContainsFunc(keys[:i], key.Equal), "two derived keys are equal")
	}

	var stderr strings.Builder
	gen := exec.Command("go", "run", "./cmd/netseq", "gen", "-key-file", keyFile, "-time-column", "3", "-time-unit", "ns", "-host-column", "4")
	gen.Dir, gen.Stdin, gen.Stderr = "../..", strings.NewReader(flows.String()), &stderr
	actual, err := gen.Output()
	require.NoError(t, err, stderr.String())
	assert.Equal(t, expected, string(actual))
}

// Each half takes over eight virtual minutes, so cursors expire and are created again.
func TestResumeInANewProcess(t *testing.T) {
	const hostCount, connectionsPerHalf, pathVariable = 150, 100_000, "SIMULATOR_CHECKPOINT"
	if path := os.Getenv(pathVariable); path != "" {
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		n, err := Load(file)
		require.NoError(t, err)
		require.NoError(t, n.Run(connectionsPerHalf))
		fmt.Println(formatDigest(n))
		return
	}

	n := runNetwork(t, 2017, hostCount, connectionsPerHalf)
	file, err := os.Create(filepath.Join(t.TempDir(), "checkpoint"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(n.Save(file), file.Close()))

	resume := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	resume.Env = append(os.Environ(), pathVariable+"="+file.Name())
	out, err := resume.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), formatDigest(runNetwork(t, 2017, hostCount, 2*connectionsPerHalf)))
}

func TestSynctestDrivesTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The built-in clock ignores the bubble, and time.Now doesn't.
		g, jar := secureseq.New(secureseq.Config{Now: time.Now}), syncookie.New(syncookie.Config{Now: time.Now})
		before, err := g.TCP(local, remote)
		require.NoError(t, err)
		cookie, _, _ := jar.Make(local, remote, 1, 1460)

		time.Sleep(64 * time.Second)
		after, _ := g.TCP(local, remote)
		assert.EqualValues(t, 1_000_000_000, after.Seq-before.Seq)
		_, ok, _ := jar.Check(local, remote, 1, cookie)
		assert.True(t, ok)

		time.Sleep(time.Minute)
		_, ok, _ = jar.Check(local, remote, 1, cookie)
		assert.False(t, ok)
	})
}
