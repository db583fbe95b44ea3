package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/internal/tooling/report"
)

// Under the name netseq, the test binary is the command, with shortened measurements.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "netseq" {
		os.Exit(m.Run())
	}
	if name := os.Args[1]; name == "bench" || name == "offload" {
		if i := slices.Index(os.Args, "-time"); i >= 0 {
			os.Args = slices.Delete(os.Args, i, i+2)
		}
		os.Args = slices.Insert(os.Args, 2, "-time=1ms", "-run=^(tcp[46]|tuple|file)/")
	}
	main()
}

// readExample returns the manual's first code block that contains text.
func readExample(t *testing.T, text string) string {
	page, err := os.ReadFile("../../docs/command.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("the manual has no example with %q", text)
	return ""
}

// runShell runs script in a directory that holds files, with the command and tools on its PATH.
func runShell(t *testing.T, script string, files map[string]string, tools ...string) string {
	for _, tool := range append(tools, "bash") {
		_, err := exec.LookPath(tool)
		testkit.RequireCapability(t, tool, err)
	}
	dir := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	testkit.RequireCapability(t, "symlinks", os.Symlink(self, filepath.Join(dir, "netseq")))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stderr = dir, &messages
	cmd.WaitDelay = time.Minute // a coprocess outlives its script, and by a whole second under the race detector
	cmd.Env = append(os.Environ(), "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	out, err := cmd.Output()
	require.NoError(t, err, messages.String())
	return string(out)
}

func TestManualsCommands(t *testing.T) {
	script := readExample(t, "bench -all") + "cp amd64.json 386.json\n" + readExample(t, "netseq report") + "cat table.md table.tex chart.svg\n" +
		readExample(t, "keygen") + readExample(t, "flows.csv") + readExample(t, "offload")
	out := runShell(t, script, map[string]string{"flows.csv": flow, "debian.iso": "abc"})
	for _, expected := range []string{
		"\ndccp6: ", "| **tcp6: ", `\end{tabular}`, "</svg>", header + flow, `{"local":"192.0.2.1:49152"`, "\ntuple: ",
		"\na9993e364706816aba3e25717850c26c9cd0d89d  debian.iso\n",
	} {
		assert.Contains(t, out, expected)
	}
}

func TestManualsBenchstat(t *testing.T) {
	out := runShell(t, readExample(t, "benchstat"), nil, "benchstat")
	assert.Regexp(t, `md5 +│ +siphash +│ +siphash_tuned`, out)
	assert.Regexp(t, `tcp6/secure_tcpv6_sequence_number .* n=10\).* n=10\)`, out)
}

func TestManualsSS(t *testing.T) {
	const ss = "ss() { echo 'State Recv-Q Send-Q Local Address:Port Peer Address:Port Process'; echo ESTAB 0 0 192.0.2.1:49152 198.51.100.2:443; }\n"
	assert.Contains(t, runShell(t, ss+readExample(t, "ss -tn"), map[string]string{"run.key": hexKey}), header+flow)
}

func TestManualsPythonCoprocess(t *testing.T) {
	script := readExample(t, "subprocess") + `print(get_numbers("[2001:db8::1]:5", "[2001:db8::2]:6", 64, 8)["tcp_seq"])`
	expected := fmt.Sprintf("%d\n%d\n", computeHostISN(t, 7, 1_500_000_000, "192.0.2.1:49152", "198.51.100.2:443"), computeHostISN(t, 8, 64, "[2001:db8::1]:5", "[2001:db8::2]:6"))
	assert.Equal(t, expected, runShell(t, "python3 simulate.py", map[string]string{"run.key": hexKey, "simulate.py": script}, "python3"))
}

// buildPacket returns an IP packet with no checksum, which tshark doesn't check.
func buildPacket(from, to string, protocol byte, payload []byte) []byte {
	src, dst, n := netip.MustParseAddr(from), netip.MustParseAddr(to), byte(len(payload))
	if src.Is4() {
		return slices.Concat([]byte{0x45, 0, 0, 20 + n, 0, 0, 0, 0, 64, protocol, 0, 0}, src.AsSlice(), dst.AsSlice(), payload)
	}
	return slices.Concat([]byte{0x60, 0, 0, 0, 0, n, protocol, 64}, src.AsSlice(), dst.AsSlice(), payload)
}

// buildPcap returns a capture of raw IP packets. Packet i comes i nanoseconds after second 1,800,000,000.
func buildPcap(packets ...[]byte) string {
	file, _ := binary.Append(nil, binary.LittleEndian, []uint32{0xa1b23c4d, 4<<16 | 2, 0, 0, 65535, 101})
	for i, p := range packets {
		file, _ = binary.Append(file, binary.LittleEndian, []uint32{1_800_000_000, uint32(i), uint32(len(p)), uint32(len(p))})
		file = append(file, p...)
	}
	return string(file)
}

func TestManualsTsharkOnAMixedCapture(t *testing.T) {
	const icmp, ipip, tcp, udp, icmp6, syn, ack = 1, 4, 6, 17, 58, 2, 16
	buildSegment := func(from, to, flags byte) []byte {
		return []byte{0, from, 0, to, 0, 0, 0, 1, 0, 0, 0, 0, 5 << 4, flags, 255, 255, 0, 0, 0, 0}
	}
	syn4, syn6 := buildPacket("192.0.2.1", "192.0.2.2", tcp, buildSegment(200, 80, syn)), buildPacket("2001:db8::1", "2001:db8::2", tcp, buildSegment(201, 80, syn))
	capture := buildPcap(
		buildPacket("192.0.2.1", "192.0.2.2", udp, []byte{0, 200, 0, 9, 0, 8, 0, 0}),
		syn4,
		syn6,
		buildPacket("192.0.2.9", "192.0.2.1", icmp, append([]byte{3, 1, 0, 0, 0, 0, 0, 0}, syn4...)),
		buildPacket("2001:db8::9", "2001:db8::1", icmp6, append([]byte{1, 3, 0, 0, 0, 0, 0, 0}, syn6...)),
		buildPacket("2001:db8::2", "2001:db8::1", tcp, buildSegment(80, 201, syn|ack)),
		buildPacket("2001:db8::1", "2001:db8::2", tcp, buildSegment(201, 80, ack)),
		buildPacket("203.0.113.1", "203.0.113.2", ipip, syn4))
	expected := runNetseq("192.0.2.1:200 192.0.2.2:80 1800000000.000000001\n[2001:db8::1]:201 [2001:db8::2]:80 1800000000.000000002\n"+
		"[2001:db8::2]:80 [2001:db8::1]:201 1800000000.000000005\n192.0.2.1:200 192.0.2.2:80 1800000000.000000007\n",
		"gen", "-key-file", writeTempFile(t, hexKey), "-time-column", "3")
	require.Equal(t, 5, strings.Count(expected.out, "\n"), expected.err)

	example := readExample(t, "tshark")
	oneLine := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	assert.Contains(t, oneLine(runNetseq("", "help", "gen").out), oneLine(example))
	assert.Contains(t, runNetseq(capture, "gen").err, "the tshark example in netseq help gen")
	assert.Equal(t, expected.out, runShell(t, example, map[string]string{"run.key": hexKey, "capture.pcap": capture}, "tshark"))
}

func TestChartOnAPipeOrAFile(t *testing.T) {
	for _, redirect := range []string{"| cat", ">out; cat out"} {
		out := runShell(t, "netseq bench -format json >r.json; netseq report -svg /dev/stdout r.json "+redirect, nil)
		assert.Regexp(t, `(?s)^<svg .*</svg>\n$`, out)
	}
}

func TestFIPSModeSkipsForbiddenAlgorithms(t *testing.T) {
	if out := runShell(t, "GODEBUG=fips140=only netseq version 2>&1 || true", nil); strings.HasPrefix(out, "panic: fips140:") {
		t.Skip("Go has no FIPS mode for this build: " + strings.SplitN(out, "\n", 2)[0])
	}
	rows := "."
	if testing.Short() {
		rows = "^(tcp4|md5)/"
	}
	out := runShell(t, `export GODEBUG=fips140=only
		netseq bench -all -run '`+rows+`' -format go
		netseq offload -run . -format csv 2>&1
		netseq offload -hash sha256 - <<<abc
		! netseq offload -hash sha1 - <<<abc 2>&1
		! netseq bench -run ^md5/ 2>&1`, nil)
	for _, expected := range []string{
		"# The md5 table is skipped: GODEBUG=fips140=only", "secure_tcp_sequence_number/impl=md5", "Rows that use md5 are skipped: GODEBUG=fips140=only",
		"Rows that use sha1 are skipped", ",12B/sha256_in_process,", "forbids sha1; choose sha256", "netseq bench: The md5 table is skipped",
	} {
		assert.Contains(t, out, expected)
	}
	assert.NotRegexp(t, "md5.Sum|md5_in_process|sha1_in_process|panic", out)
}

func TestResultsNameTheirBuild(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the command")
	}
	source, err := os.Getwd()
	require.NoError(t, err)
	script := fmt.Sprintf("GOAMD64=v1 GO386=sse2 go -C %q run -tags mine . bench -time 1ms -format json", source)
	r, err := report.ReadResult(strings.NewReader(runShell(t, script, nil, "go")))
	require.NoError(t, err)
	assert.Equal(t, "mine", r.Build.Tags)
	assert.NotEmpty(t, r.Build.Netseq)
	if level, ok := map[string]string{"amd64": "GOAMD64=v1", "386": "GO386=sse2"}[r.Machine.Arch]; ok {
		assert.Equal(t, level, r.Build.Level)
	}
}

func TestCommandDoesNotImportTesting(t *testing.T) {
	_, err := exec.LookPath("go")
	testkit.RequireCapability(t, "exec", err)
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, strings.Fields(string(out)), "flag")
	assert.NotContains(t, strings.Fields(string(out)), "testing")
}
