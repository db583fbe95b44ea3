package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/internal/tooling/report"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

const (
	hexKey      = "000102030405060708090a0b0c0d0e0f"
	header      = "local,remote,tcp_seq,ts_offset,dccp_seq,port_offset\n"
	flow        = "192.0.2.1:49152,198.51.100.2:443"
	expectedRow = flow + ",2817362263,170512475,229092077963607,2629177349600844388\n" // under hexKey at time 0
)

type commandResult struct {
	status   int
	out, err string
}

func runNetseq(stdin string, args ...string) commandResult {
	var out, err strings.Builder
	status := run(console{strings.NewReader(stdin), &out, &err}, args)
	return commandResult{status, out.String(), err.String()}
}

func writeTempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestHelpAndVersion(t *testing.T) {
	for _, cmd := range commands {
		assert.Contains(t, runNetseq("", "help").out, cmd.summary)
		o := runNetseq("", cmd.name, "-h")
		assert.Equal(t, commandResult{out: runNetseq("", "help", cmd.name).out}, o)
		assert.Contains(t, o.out, "usage: netseq "+cmd.name)
	}
	assert.Contains(t, runNetseq("", "version").out, runtime.Version())
}

func TestUsageErrorExitsWith2(t *testing.T) {
	for _, args := range []string{
		"", "nope", "version x", "bench x", "bench -format yaml", "bench -run (", "bench -run nothing", "bench -time 0",
		"keygen", "keygen a b", "keygen -", "report", "report -format json x", "offload x", "offload -hash sha1", "offload -hash crc x",
		"gen a b", "gen a b c", "gen x -md5", "gen -at noon", "gen -at 9999-01-01T00:00:00Z", "gen -format xml",
		"gen -timestamps on", "gen -md5 -timestamps per-host", "gen 192.0.2.1:1 [::1]:1", "bench -count 0", "bench -count 2 -format json",
		"gen -columns 1,2,3", "gen -columns 0,1", "gen -columns 1,1", "gen -columns a,", "gen -time-column=", "gen -host-column -1",
		"gen -time-unit s", "gen -time-column 3 -time-unit h", "gen -time-column 3 -at 0", "gen -host-column 3 -md5",
		"gen -time-column 3 192.0.2.1:1 192.0.2.2:2", "gen -at 1700000000", "gen -at=", "gen 192.0.2.1:* 192.0.2.2:2",
	} {
		o := runNetseq("", strings.Fields(args)...)
		assert.Equal(t, commandResult{exitUsage, "", o.err}, o, args)
		assert.NotEmpty(t, o.err, args)
	}
}

func TestGenKnownAnswers(t *testing.T) {
	for _, c := range []struct{ vectors, key, flag, port string }{
		{"siphash.csv", "key", "-format=csv", "port_offset"},
		{"siphash.csv", "key", "-static-ports", "static_port_offset"},
		{"md5.csv", "secret", "-md5", "port_offset"},
	} {
		for _, v := range testkit.ReadVectors(t, c.vectors, 128) {
			f := v.Fields
			expected := strings.Join([]string{v.Local.String(), v.Remote.String(), f["tcp_seq"], f["ts_offset"], f["dccp_seq"], f[c.port]}, ",") + "\n"
			args := []string{"gen", c.flag, "-key-file", writeTempFile(t, f[c.key]), "-at", f["unix_ns"], "-time-unit", "ns"}
			require.Equal(t, commandResult{out: header + expected}, runNetseq("", append(args, f["local"], f["remote"])...))
			args = append(args[:4], "-time-column", "3", "-time-unit", "ns")
			require.Equal(t, commandResult{out: header + expected}, runNetseq(f["local"]+" "+f["remote"]+" "+f["unix_ns"], args...))
		}
	}
}

func TestGenOptions(t *testing.T) {
	gen := func(args ...string) commandResult {
		return runNetseq(flow, append([]string{"gen", "-key-file", writeTempFile(t, hexKey), "-at", "0"}, args...)...)
	}
	for _, args := range [][]string{{"-"}, {writeTempFile(t, flow)}, {"-at", "1970-01-01T01:00:00+01:00"}} {
		assert.Equal(t, commandResult{out: header + expectedRow}, gen(args...))
	}
	for _, args := range []string{"-at 15e-1", "-at 1500 -time-unit ms", "-time-unit ns -at 1500000000"} {
		assert.Equal(t, gen("-at", "1.5"), gen(strings.Fields(args)...), args)
	}
	assert.Equal(t, gen("-at", "10000000.0"), gen("-at", "10000000000000000"))
	assert.Equal(t, gen("-at", "2023-11-14T22:13:20Z"), gen("-at", "1700000000", "-time-unit", "s"))
	for _, integer := range []string{"1", "1700000000", "-5", "9999999999999999"} {
		assert.Regexp(t, "needs -time-unit.*17 or more digits", gen("-at", integer).err)
	}
	assert.JSONEq(t, `{"local":"192.0.2.1:49152","remote":"198.51.100.2:443","tcp_seq":2817362263,"ts_offset":170512475,
		"dccp_seq":229092077963607,"port_offset":"2629177349600844388"}`, gen("-format", "jsonl").out)
	assert.Contains(t, gen("-timestamps", "off").out, ",2817362263,0,")
	assert.NotContains(t, gen("-timestamps", "per-host").out, ",170512475,")
	assert.Contains(t, gen("[::ffff:192.0.2.1%=cmd]:49152", "198.51.100.2:443").out, "\n[::ffff:192.0.2.1]:49152"+expectedRow[len("192.0.2.1:49152"):])

	first, second := runNetseq(flow, "gen", "-at", "0"), runNetseq(flow, "gen", "-at", "0")
	assert.Contains(t, first.err, "the key is random")
	assert.NotEqual(t, first.out, second.out)
}

// computeHostISN computes the ISN that gen should print under hexKey.
func computeHostISN(t *testing.T, host, ns uint64, local, remote string) uint32 {
	key, err := hex.DecodeString(hexKey)
	require.NoError(t, err)
	g := secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes([16]byte(key)).Derive(host), Now: testkit.NewFixedClock(ns)})
	isn, err := g.TCP(netip.MustParseAddrPort(local), netip.MustParseAddrPort(remote))
	require.NoError(t, err)
	return isn.Seq
}

func TestGenGivesEachRowItsTimeAndHost(t *testing.T) {
	input, expected := "t,node,a,b\n", `^local,.*\n`
	for _, row := range [][2]uint64{{0, 9000}, {7, 64}, {7, 128}, {0, 1}, {7 + 1<<32, 128}, {7, 128}, {1<<64 - 1, 0}} {
		input += fmt.Sprintf("0.%09d,%d,%s\n", row[1], row[0], flow)
		expected += fmt.Sprintf(`%s,%d,.*\n`, flow, computeHostISN(t, row[0], row[1], "192.0.2.1:49152", "198.51.100.2:443"))
	}
	assert.Regexp(t, expected+"$", runNetseq(input, "gen", "-key-file", writeTempFile(t, hexKey), "-columns", "a, b", "-time-column", "t", "-host-column", "node").out)
}

func TestGenWritesTheRowsBeforeAnInvalidOne(t *testing.T) {
	o := runNetseq(strings.Repeat(flow+"\n", 10_000)+"192.0.2.1:70000,192.0.2.2:1\n"+flow, "gen", "-key-file", writeTempFile(t, hexKey), "-at", "0")
	assert.Equal(t, commandResult{exitFailure, header + strings.Repeat(expectedRow, 10_000),
		"netseq gen: standard input: line 10001: local port \"70000\" is not an integer from 0 to 65535\n"}, o)
}

func TestGenLeavesNumbersEmptyWithoutAFlow(t *testing.T) {
	const input, note = "192.0.2.1:7,*:*\n" + flow, "netseq gen: rows without a flow, whose numbers are left empty: 1\n"
	args := []string{"gen", "-key-file", writeTempFile(t, hexKey), "-at", "0"}
	assert.Equal(t, commandResult{0, header + "192.0.2.1:7,,,,,\n" + expectedRow, note}, runNetseq(input, args...))
	first, _, _ := strings.Cut(runNetseq(input, append(args, "-format", "jsonl")...).out, "\n")
	assert.JSONEq(t, `{"local":"192.0.2.1:7","remote":"","tcp_seq":null,"ts_offset":null,"dccp_seq":null,"port_offset":null}`, first)
}

func TestMessagesStayShort(t *testing.T) {
	o := runNetseq(flow+"\n"+strings.Repeat(`x\`, 30_000)+",192.0.2.1:1", "gen")
	assert.Less(t, len(o.err), 600)
	assert.Contains(t, o.err, "is not address:port")
}

func TestGenWritesEachRowBeforeTheNextRead(t *testing.T) {
	stdin, inputWriter := io.Pipe()
	outputReader, stdout := io.Pipe()
	defer time.AfterFunc(time.Minute, func() { stdout.Close() }).Stop()
	args, status := []string{"gen", "-key-file", writeTempFile(t, hexKey), "-at", "0"}, make(chan int)
	go func() { status <- run(console{stdin, stdout, io.Discard}, args) }()
	rows := bufio.NewReader(outputReader)
	for _, lineEnd := range []string{"\n", "\r\n", "\r", "\n"} {
		go io.WriteString(inputWriter, flow+lineEnd)
		row, err := rows.ReadString('\n')
		if row == header {
			row, err = rows.ReadString('\n')
		}
		require.NoError(t, err)
		assert.Equal(t, expectedRow, row)
	}
	inputWriter.Close()
	go io.Copy(io.Discard, rows)
	assert.Zero(t, <-status)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestFailedOutputExitsWith1(t *testing.T) {
	for _, args := range []string{"gen", "gen 192.0.2.1:1 192.0.2.2:2", "version", "bench -run ^md5/ -time 1ms"} {
		var err strings.Builder
		assert.Equal(t, exitFailure, run(console{strings.NewReader(flow), fullDisk{}, &err}, strings.Fields(args)), args)
		assert.Contains(t, err.String(), "disk full")
	}
	rest := strings.NewReader(strings.Repeat(flow+"\n", 20_000))
	run(console{rest, fullDisk{}, io.Discard}, []string{"gen"})
	assert.NotZero(t, rest.Len(), "gen continued to read")
}

func TestKeygen(t *testing.T) {
	for flag, digits := range map[string]int{"-md5=false": 32, "-md5": 128} {
		path := filepath.Join(t.TempDir(), "key")
		require.Equal(t, commandResult{}, runNetseq("", "keygen", flag, path))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Regexp(t, fmt.Sprintf("^[0-9a-f]{%d}\n$", digits), string(text))
		if info, _ := os.Stat(path); runtime.GOOS != "windows" {
			assert.EqualValues(t, 0o600, info.Mode().Perm())
		}
		assert.Zero(t, runNetseq(flow, "gen", flag, "-key-file", path).status)

		assert.Equal(t, exitFailure, runNetseq("", "keygen", flag, path).status)
		after, _ := os.ReadFile(path)
		assert.Equal(t, text, after)
	}
}

func TestKeygenReadsEveryRandomByteOrFails(t *testing.T) {
	defer func(original io.Reader) { rand.Reader = original }(rand.Reader)
	for flag, size := range map[string]int{"-md5=false": 16, "-md5": 64} {
		source, path := testkit.NewRandom().Bytes(size), filepath.Join(t.TempDir(), "key")
		for _, args := range [][]string{{"keygen", flag, path}, {"gen", flag}} {
			rand.Reader = io.MultiReader(bytes.NewReader(source[:size-1]), iotest.ErrReader(errors.New("no entropy")))
			o := runNetseq(flow, args...)
			assert.Equal(t, commandResult{exitFailure, "", o.err}, o)
			assert.Contains(t, o.err, "random source failed: no entropy\n")
			assert.NoFileExists(t, path)
		}
		rand.Reader = iotest.OneByteReader(bytes.NewReader(source))
		require.Equal(t, commandResult{}, runNetseq("", "keygen", flag, path))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("%x\n", source), string(text))
	}
}

func TestKeyFiles(t *testing.T) {
	for _, text := range []string{hexKey + "\n", "\ufeff \t" + strings.ToUpper(hexKey) + " \r\n\r\n"} {
		assert.Equal(t, commandResult{out: header + expectedRow}, runNetseq(flow, "gen", "-at", "0", "-key-file", writeTempFile(t, text)))
	}
	for text, cause := range map[string]string{
		"": "has 0 hex digits", hexKey[1:]: "has 31 hex digits", strings.Repeat(hexKey, 4): "-md5",
		hexKey[1:] + "g": "other than 32 hex digits", hexKey + "\n" + hexKey: "other than", strings.Repeat(hexKey, 3000): "too large",
	} {
		o := runNetseq(flow, "gen", "-key-file", writeTempFile(t, text))
		assert.Equal(t, commandResult{exitFailure, "", o.err}, o)
		assert.Contains(t, o.err, cause)
	}
	assert.Equal(t, exitFailure, runNetseq(flow, "gen", "-key-file", "").status, "an unset shell variable")
}

func TestNoMessageEchoesAKey(t *testing.T) {
	for _, args := range [][]string{
		{hexKey}, {"gen", hexKey}, {"gen", hexKey, hexKey}, {"gen", "-key-file", hexKey}, {"gen", "-at", hexKey}, {"gen", "-key=" + hexKey},
		{"gen", writeTempFile(t, hexKey)}, {"gen", writeTempFile(t, hexKey+","+hexKey)}, {"gen", "-key-file", writeTempFile(t, hexKey+"x")}, {"report", writeTempFile(t, hexKey)},
	} {
		o := runNetseq("", args...)
		assert.NotZero(t, o.status, args)
		assert.NotContains(t, o.out+o.err, hexKey[8:20], args)
	}
	for _, preamble := range []string{hexKey, strings.Repeat("x", 179) + hexKey + strings.Repeat("x", 99)} {
		assert.NotContains(t, runNetseq(preamble+"\n"+flow, "gen").err, hexKey[8:20])
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add([]byte(hexKey + "\n"))
	f.Add([]byte("\ufeff" + hexKey[2:]))
	f.Fuzz(func(t *testing.T, text []byte) {
		key, err := parseKey(bytes.NewReader(text), 16)
		if err != nil {
			require.NotRegexp(t, "[[:xdigit:]]{6}", err.Error())
			return
		}
		require.Len(t, key, 16)
		require.Contains(t, strings.ToLower(string(text)), hex.EncodeToString(key))
	})
}

func TestDefaultTableFitsAScreen(t *testing.T) {
	o := runNetseq("", "bench", "-time", "1ms")
	lines := strings.Split(o.out, "\n")
	assert.LessOrEqual(t, len(lines), 30)
	for _, line := range lines {
		// So short a run can have any spread.
		assert.LessOrEqual(t, utf8.RuneCountInString(regexp.MustCompile(` +(\d+%|±)  `).ReplaceAllString(line, "  999%  ")), 100, line)
	}
	assert.Equal(t, 6, strings.Count(o.out, "\nsecure_"), o.out)
	assert.NotContains(t, o.out, "target")
	assert.Equal(t, 1+3*6, strings.Count(runNetseq("", "bench", "-time", "1ms", "-count", "3", "-format", "csv").out, "\n"))
}

func TestReportRejectsAHugeFile(t *testing.T) {
	for _, path := range []string{writeTempFile(t, strings.Repeat(" ", 8<<20+1)), "/dev/zero"} {
		if _, err := os.Stat(path); err == nil {
			assert.Contains(t, runNetseq("", "report", path).err, "larger than 8 MiB")
		}
	}
}

func TestBenchThenReport(t *testing.T) {
	o := runNetseq("", "bench", "-time", "10ms", "-run", "^tcp[46]/", "-format", "json")
	require.Equal(t, commandResult{out: o.out}, o)
	assert.Equal(t, sip.Best != sip.Portable, strings.Contains(o.out, `"target"`))
	results, chart := writeTempFile(t, o.out), filepath.Join(t.TempDir(), "chart.svg")
	for range 2 { // the second time replaces the chart
		o = runNetseq("", "report", "-svg", chart, results)
		require.Zero(t, o.status, o.err)
	}
	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	for _, name := range []string{"tcp_sequence_number_md5", "tcp_sequence_number_siphash", "tcpv6_sequence_number_md5", "tcpv6_sequence_number_siphash"} {
		assert.Contains(t, strings.ReplaceAll(o.out, `\`, ""), "| secure_"+name+" |")
		assert.Contains(t, string(svg), ">secure_"+name+"<")
	}
	for _, figure := range map[string][]string{
		"amd64": {"92890502", "67485526 (1.38×)", "99563527", "67825362 (1.47×)"},
		"386":   {"94732544", "86015473 (1.10×)", "103227892", "96299384 (1.07×)"},
	}[runtime.GOARCH] {
		assert.Contains(t, o.out, figure)
	}

	assert.Equal(t, exitFailure, runNetseq("", "report", "-svg", results, results).status)
	assert.Zero(t, runNetseq("", "report", results).status, "the results must survive")
}

func TestReportFormats(t *testing.T) {
	const results = "../../internal/tooling/report/testdata/results-v2.json"
	assert.Equal(t, runNetseq("", "report", results), runNetseq("", "report", "-format", "markdown", results))
	latex := runNetseq("", "report", "-format", "latex", results)
	assert.Equal(t, commandResult{out: latex.out}, latex)
	assert.Regexp(t, `(?s)\\begin\{tabular\}.*January 2017.*\\end\{tabular\}`, latex.out)
	csv := runNetseq("", "report", "-format", "csv", "-run", "tuned", results)
	assert.Regexp(t, `^arch,.*\n.*_md5,381.748,.*\n.*_tuned,74.712,28.779,0.044,5.165,,,1,secure_tcp_sequence_number_md5\n$`, csv.out)
	assert.Regexp(t, "(?s)^amd64: AMD EPYC.*January 2017", csv.err)
}

func TestReportOverwritesOnlyItsOwnCharts(t *testing.T) {
	const results = "../../internal/tooling/report/testdata/results-v1.json"
	data, err := os.ReadFile("testdata/earlier-chart.svg")
	require.NoError(t, err)
	chart := string(data)
	for text, isOwnChart := range map[string]bool{
		chart: true, strings.ReplaceAll(chart, "\n", "\r\n"): true, "": true,
		"<html><body>" + chart + "</body></html>": false, chart + "<p>My page</p>": false, chart + chart: false,
		`<svg xmlns="http://www.w3.org/2000/svg" width="9"><title>My logo</title></svg>`: false,
	} {
		path := writeTempFile(t, text)
		o := runNetseq("", "report", "-svg", path, results)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, isOwnChart, o.status == 0, o.err)
		assert.Equal(t, isOwnChart, string(after) != text, text)
	}
}

func TestOffloadFile(t *testing.T) {
	text := strings.Repeat("data", 1000)
	digest, path := sha1.Sum([]byte(text)), writeTempFile(t, text)
	line := fmt.Sprintf("%x  %s", digest, path)

	o := runNetseq("", "offload", "-time", "1ms", "-hash", "sha1", path)
	require.Zero(t, o.status, o.err)
	assert.Regexp(t, "af_alg_sendfile|AF_ALG", o.err)
	if runtime.GOOS != "windows" { // whose paths are escaped
		assert.Equal(t, line+"\n", o.out)
	}
	if strings.Contains(o.err, "af_alg_sendfile") {
		r, err := report.ReadResult(strings.NewReader(runNetseq("", "offload", "-time", "1ms", "-format", "json", "-hash", "sha1", path).out))
		require.NoError(t, err)
		assert.Contains(t, r.Notes, line)
	}
	assert.Equal(t, fmt.Sprintf("%x  -\n", digest), runNetseq(text, "offload", "-hash", "sha1", "-").out)
	assert.Equal(t, exitFailure, runNetseq("", "offload", "-hash", "sha1", t.TempDir()).status)
	assert.Equal(t, `\ab  a\nb\\`, formatChecksumLine([]byte{0xab}, "a\nb\\"))
}
