package flows

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/secureseq"
)

const (
	row4 = "192.0.2.1:49152,198.51.100.2:443\n"
	row6 = "[2001:db8::a]:5,[2001:db8::b]:6\n"
)

// readWithNotes returns the rows as a clean file, with any time and host, and then the notes.
func readWithNotes(r io.Reader, c Columns) (rows, notes string, err error) {
	var out, clean strings.Builder
	var extras []string
	err = Formats["csv"].Copy(&out, r, c, func(f Flow) Generator {
		extra := ""
		if c.Time != "" {
			extra += fmt.Sprint(" at ", f.Time.UnixNano())
		}
		if c.Host != "" {
			extra += fmt.Sprint(" on ", f.Host)
		}
		extras = append(extras, extra)
		return secureseq.Default()
	}, func(note string) { notes += note + "\n" })
	for _, row := range strings.Fields(out.String())[1:] {
		cells := strings.Split(row, ",")
		if clean.WriteString(cells[0] + "," + cells[1]); cells[2] != "" {
			clean.WriteString(extras[0])
			extras = extras[1:]
		}
		clean.WriteString("\n")
	}
	return clean.String(), notes, err
}

func read(r io.Reader, c Columns) (string, error) {
	rows, _, err := readWithNotes(r, c)
	return rows, err
}

func readText(text string, flow ...string) (string, error) {
	return read(strings.NewReader(text), Columns{Flow: flow})
}

const wideHeader = "Note,Source IP,Destination IP,Source Port,Destination Port,Protocol\n"

var equivalentFiles = map[string]string{
	"clean":      row4 + row6,
	"Windows":    "\ufeff192.0.2.1:49152;198.51.100.2:443\r\n\r\n;\r\n[2001:DB8::A]:5;[2001:DB8:0::B]:6",
	"spaces, CR": "  192.0.2.1:49152   198.51.100.2:443 \r[2001:db8::a%eth0]:5\t[2001:db8::b]:006\r",
	"quotes":     `"192.0.2.1","49152","198.51.100.2","443",,` + "\n'2001:db8::a', 5, '[2001:db8::b]', 6\n",
	"empty tabs": "192.0.2.1\t\t49152\t198.51.100.2\t\t443\n\t2001:db8::a\t5\t\t2001:db8::b\t6\n",

	"title":        "Flows seen on 2027-01-02 10:30\n\n" + row4 + row6,
	"padded title": "My flows,,\n" + row4 + row6,
	"prose title":  "Flows from May to June\n" + row4 + row6,
	"long title":   strings.Repeat("Title\n", maxPreambleLines) + row4 + row6,
	"over header":  "Report, January\n2027-01-02,10:30\nsep=;\n\"Local Address\";\"Peer Address\"\n" + row4 + row6,

	"ports after their addresses": "Destination,Port,Source,Port\n198.51.100.2,443,192.0.2.1,49152\n2001:db8::b,6,2001:db8::a,5\n",
	"no sides":                    "address,port,address,port\n192.0.2.1,49152,198.51.100.2,443\n2001:db8::a,5,2001:db8::b,6\n",
	"comments":                    "# run 7, seed 42\n# from local to remote\n# remote <- local\n#\n" + row4 + " # remote, local\n# from 192.0.2.9:1\n" + row6,
	"comment under header":        "local,remote\n# remote, local\n" + row4 + row6,
	"comment over header":         "# remote, local\n# src, dst\nTitle\nlocal,remote\n" + row4 + row6,
	"comment for header":          "Title\n# remote, local\n# remote, local\n198.51.100.2:443,192.0.2.1:49152\n[2001:db8::b]:6,[2001:db8::a]:5\n",
	"Zeek logs joined": "#fields\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\n192.0.2.1\t49152\t198.51.100.2\t443\n#close\n" +
		"#fields\tuid\tid.resp_h\tid.resp_p\tid.orig_h\tid.orig_p\nC1\t2001:db8::b\t6\t2001:db8::a\t5\n",
	"nfdump joined and padded": "ts,te,sa,da,sp,dp\n1,2,192.0.2.1,198.51.100.2,49152,443\nSummary,,,,,\nflows,bytes,,,,\n1,74,,,,\n" +
		"ts,te,sa,da,sp,dp\n1,2,2001:db8::a,2001:db8::b,5,6\n",
	"to and from":                      "to from\n198.51.100.2:443 192.0.2.1:49152\n[2001:db8::b]:6 [2001:db8::a]:5\n",
	"two files joined":                 "local,remote\n" + row4 + "\ufeff\"Local\",\"Remote\"\n" + row6,
	"any order":                        "dport,daddr,sport,saddr\n443,198.51.100.2,49152,192.0.2.1\n6,2001:db8::b,5,2001:db8::a\n",
	"a host column is not an endpoint": "time,host,remote,local\n1,7,198.51.100.2:443,192.0.2.1:49152\n1,7,[2001:db8::b]:6,[2001:db8::a]:5\n",

	"tshark": "ip.src\tipv6.src\tip.dst\tipv6.dst\ttcp.srcport\tudp.srcport\ttcp.dstport\tudp.dstport\t_ws.col.Info\n" +
		"192.0.2.1\t\t198.51.100.2\t\t49152\t\t443\t\t[SYN, ECE] 3.5\" a;b\n\t2001:db8::a\t\t2001:db8::b\t\t5\t\t6\t\n",
	"Zeek": "#separator \\x09\n#set_separator\t,\n#path\tconn\n#open\t2027-01-02-15-04-05\n" +
		"#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tservice\n#types\ttime\taddr\tport\taddr\tport\tstring\n" +
		"1.5\t192.0.2.1\t49152\t198.51.100.2\t443\tssl,http\n2.5\t2001:db8::a\t5\t2001:db8::b\t6\t-\n#close\t2027-01-02-16-00-00\n",
	"nfdump": "ts,sa,da,sp,dp,flg,ra\n2027-01-02 15:04:05,192.0.2.1,198.51.100.2,49152,443,....A...,0.0.0.0\n" +
		"2027-01-02 15:04:06,2001:db8::a,2001:db8::b,    5,    6,........,0.0.0.0\nSummary\nflows,bytes\n2,148\n",
	"flow meter": ",dst_port,src_ip,src_port,dst_ip\n0,443.0,192.0.2.1,49152.0,198.51.100.2\n,,,,\n1,6.00,2001:db8::a,5.0,2001:db8::b\n",
	"IPFIX": "sourceIPv4Address|sourceIPv6Address|L4_SRC_PORT|IPV4_DST_ADDR|IPV6_DST_ADDR|destinationTransportPort\n" +
		"192.0.2.1||49152|198.51.100.2||443\n|2001:db8::a|5||2001:db8::b|6\n",
	"decimal commas":       "rate;srcAddr;srcPort;dstAddr;dstPort\n1,5;192.0.2.1;49152,0;198.51.100.2;443,0\n2,5;2001:db8::a;5;2001:db8::b;6\n",
	"quoted cells":         wideHeader + "\"a, \"\"b\"\"\nc\",192.0.2.1,198.51.100.2,49152,443,\"x\r\n\r\ny\"\n, \"2001:db8::a\",2001:db8::b,5,6,,,\n",
	"cell ends in a break": wideHeader + ",192.0.2.1,198.51.100.2,49152,443,\"x\n\"\n,2001:db8::a,2001:db8::b,5,6,\n",
	"aligned":              "state  peer              local\nup     198.51.100.2:443  192.0.2.1%lo:49152 \n  up   [2001:db8::b]:6   [2001:db8::a]%eth0:5\n",
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	for name, text := range equivalentFiles {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			actual, err := read(r, Columns{})
			assert.NoError(t, err, name)
			assert.Equal(t, row4+row6, actual, name)
		}
	}
	for _, text := range []string{"", "\n,\n", "Title\nlocal,remote\n"} {
		actual, err := readText(text)
		assert.NoError(t, err)
		assert.Empty(t, actual)
	}
}

const ssHeader = "State Recv-Q Send-Q Local Address:Port  Peer Address:Port Process\n"
const ss = ssHeader + `ESTAB 0 0  192.0.2.1:49152 198.51.100.2:443 users:(("web a",pid=1,fd=6),("web a",pid=2,fd=6),("b",pid=3,fd=6))` +
	"\nESTAB 0 0  [2001:db8::a]:5  [2001:db8::b]:6\n"

func TestChosenColumns(t *testing.T) {
	for _, c := range [][2]string{
		{"4,5", ss},
		{"4,5", strings.Replace(ss, "\nESTAB 0 0  [", "\n"+ssHeader+"ESTAB 0 0  [", 1)},
		{"2,3", "id,a,b\n1," + row4 + "id,a,b\n2," + row6},
		{"b,a", "# a b\n198.51.100.2:443 192.0.2.1:49152\n[2001:db8::b]:6 [2001:db8::a]:5\n"},
		{"2,1", "local,remote\n198.51.100.2:443,192.0.2.1:49152\n[2001:db8::b]:6,[2001:db8::a]:5\n"},
		{"3,5,2,4", "1,5;198.51.100.2;192.0.2.1;443;49152\n;2001:db8::b;2001:db8::a;6;5;more\n"},
		{"client,server", "Title\nServer,Client\n198.51.100.2:443,192.0.2.1:49152\n[2001:db8::b]:6,[2001:db8::a]:5\n"},
		{"Destination IP,5,source_ip,4", wideHeader + ",198.51.100.2,192.0.2.1,443,49152,6\n,2001:db8::b,2001:db8::a,6,5,6\n"},
	} {
		actual, err := readText(c[1], strings.Split(c[0], ",")...)
		assert.NoError(t, err, c[0])
		assert.Equal(t, row4+row6, actual, c[0])
	}
	_, err := readText(ssHeader, "4", "5")
	assert.NoError(t, err, "no connections")

	for _, c := range [][3]string{
		{"4,9", "a,b,c," + row4, "line 1: there is no column 9"},
		{"a,nope", "a,b\n" + row4, `line 2: no header above this row has the flow's columns and the names ["a" "nope"]`},
		{"4,5", ssHeader + "ESTAB 0 0 box:ssh gw:https\n", `line 2: local address "box"`},
		{"1,2", "192.0.2.1:70000;192.0.2.2:1\n", `line 1: local port "70000"`},
	} {
		_, err := readText(c[1], strings.Split(c[0], ",")...)
		assert.ErrorContains(t, err, c[2])
	}
}

func TestTimeAndHostColumns(t *testing.T) {
	for text, c := range map[string]Columns{
		"When,Host,src,dst\n1.5,7," + row4:                            {Time: "when", Host: "host"},
		"when,host,src,dst\n1500,7.0," + row4:                         {Time: "1", Host: "2", TimeUnit: "ms"},
		"# t,id,dst,src\n15e-1,7,198.51.100.2:443,192.0.2.1:49152":    {Time: "1", Host: "id"},
		"192.0.2.1:49152 198.51.100.2:443 1.5 7":                      {Time: "3", Host: "4"},
		"7,192.0.2.1,49152,198.51.100.2,443,1.5":                      {Time: "6", Host: "1"},
		"t,id,x,a,b\n1970-01-01 01:00:01.5+01:00,7,x," + row4:         {Time: "t", Host: "id", Flow: []string{"4", "5"}},
		"x 1970-01-01T00:00:01.5Z 7 192.0.2.1:49152 198.51.100.2:443": {Time: "2", Host: "3", Flow: []string{"4", "5"}},
	} {
		actual, err := read(strings.NewReader(text), c)
		assert.NoError(t, err, text)
		assert.Equal(t, strings.TrimSpace(row4)+" at 1500000000 on 7\n", actual, text)
	}
	for text, cause := range map[string]string{
		"t,h,src,dst\n15,7," + row4:                  `line 2: time "15" is an integer, so it needs -time-unit`,
		"t,h,src,dst\n,7," + row4:                    `line 2: "" is not a time`,
		"t,h,src,dst\n0,7," + row4:                   "-time-unit",
		"t,h,src,dst\n1700000000000000000,7," + row4: "-time-unit",
		"t,h,src,dst\nnoon,7,-,-":                    `"noon" is not a time`,
		"t,h,src,dst\n2027-01-02 15:04:05,7," + row4: "with its zone",
		"t,h,src,dst\n1.5,-1," + row4:                `line 2: host "-1"`,
		"t,src,dst\n1.5," + row4:                     "no header above",
	} {
		_, err := read(strings.NewReader(text), Columns{Time: "t", Host: "h"})
		assert.ErrorContains(t, err, cause)
	}
}

func TestTimesKeepEveryNanosecond(t *testing.T) {
	for input, expected := range map[[2]string]int64{
		{"1799064943.995515001"}: 1799064943_995515001, {"1799064943.999999999"}: 1799064943_999999999, {"0.30000000000000004"}: 3e8,
		{"-0.25"}: -25e7, {"2", "s"}: 2e9, {"2.5", "ms"}: 25e5, {"2", "us"}: 2000, {"9223372036854775807", "ns"}: 1<<63 - 1,
		{"1e-05"}: 1e4, {"1.799064943995515001E+9"}: 1799064943_995515001, {"-2.5e-7"}: -250, {"1e9"}: 1e18, {"9e-300"}: 0, {"5e-3", "ms"}: 5000,
		{"0.000000003000000000"}: 3, {"0.9999999999999999999"}: 999999999, {"-9223372036.854775808"}: -1 << 63,
		{"2027-01-04t12:15:43.995515001z", "ms"}: 1799064943_995515001, {"1970-01-01T01:00:00.5+0100"}: 5e8,
	} {
		actual, err := ParseTime(input[0], input[1])
		assert.NoError(t, err, input)
		assert.True(t, actual.Equal(time.Unix(0, expected)), "%v: %d", input, actual.UnixNano())
	}
	for _, s := range []string{"1.5m", "1.5h1", "1m", "1e", "e5", "1e10", "1e99999", "1e1.5", "--1.5", "1,5", "1799064943995.0", "9999-01-01T00:00:00Z", "noon"} {
		_, err := ParseTime(s, "s")
		assert.Error(t, err, s)
	}
}

func TestEveryNameMapsToItsEndpoint(t *testing.T) {
	type endpoint struct{ addrs, ports []string }
	local := endpoint{strings.Fields("id.orig_h sa saddr sip laddr"), strings.Fields("id.orig_p sp sport lport")}
	remote := endpoint{strings.Fields("id.resp_h da daddr dip raddr"), strings.Fields("id.resp_p dp dport rport")}
	for e, sides := range map[*endpoint]string{&local: "local source src from", &remote: "remote destination dest dst peer foreign to"} {
		for side := range strings.FieldsSeq(sides) {
			for protocol := range strings.SplitSeq(",ip,ipv4,ipv6,tcp,udp,dccp,l4,transport", ",") {
				for _, stem := range []string{protocol + "." + side, strings.ToUpper(side) + " " + protocol} {
					e.ports = append(e.ports, stem+"_port")
					for _, noun := range []string{"", "addr", " Address", " Address:Port", "host", "-endpoint"} {
						e.addrs = append(e.addrs, stem+noun)
					}
				}
			}
		}
	}
	// Each name is tested with three others, and the remote endpoint comes first, so that position can't help.
	for column, names := range [][]string{remote.ports, remote.addrs, local.ports, local.addrs} {
		for _, name := range names {
			header := []string{"remote port", "remote", "local port", "local"}
			header[column] = name
			actual, err := readText(strings.Join(header, ",") + "\n443,198.51.100.2,49152,192.0.2.1\n")
			require.NoError(t, err, name)
			require.Equal(t, row4, actual, name)
		}
	}
}

func TestLayoutNeverChanges(t *testing.T) {
	for text, cause := range map[string]string{
		row4 + "remote,local\n":                               "line 2: a second header, or one below the first flow",
		"local,remote\n" + row4 + "remote,local\n":            "line 3: a second header",
		"# local,remote\n" + row4 + "remote,local\n":          "line 3: a second header",
		row4 + "2001:db8::a,5,2001:db8::b,6\n":                "line 2: each row needs 2 fields, and this has 4",
		"192.0.2.1,49152,198.51.100.2,443\n":                  "line 2: each row needs 4 fields, and this has 2",
		row4 + "#fields\tts\tuid\n":                           "line 2: neither a flow nor a header",
		row4 + "Title\n":                                      "line 2: ",
		row4 + "Summary\nflows,bytes\n1,74\nmore\nand more\n": "line 6: ",
	} {
		actual, err := readText(text + row6)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, row4, actual, text)
	}
	for _, text := range []string{"local,remote\nremote,local\n", "local,remote\nTitle\n", "# local,remote\nTitle\n", "# local,remote\n# remote,local\n"} {
		actual, err := readText(text + row4)
		assert.ErrorContains(t, err, "line 2: ", text)
		assert.Empty(t, actual)
	}
}

func TestSkippedLinesAreReported(t *testing.T) {
	for text, expected := range map[string]string{
		"local,remote\n\n;;\n# a note\n" + row4 + "Summary\nflows\n1\n": "",
		"My\n\nflows\n# a note\n" + row4:                                "preamble lines skipped: 2, ending with \"flows\"\n",
		"Title\nlocal,remote\n" + row4:                                  "preamble lines skipped: 1, ending with \"Title\"\n",
		"\n# local, remote\n" + row4:                                    "the comment on line 2 is used as the header: \"# local, remote\"\n",
		"# local, remote\nsrc,dst\n" + row4 + "src,dst\n":               "repeats of the header: 1\n",
		"#" + row6 + row4 + "#" + row6:                                  "comments that contain an address: 2\n",
	} {
		actual, notes, err := readWithNotes(strings.NewReader(text), Columns{})
		assert.NoError(t, err, text)
		assert.Equal(t, [2]string{row4, expected}, [2]string{actual, notes}, text)
	}
	_, notes, err := readWithNotes(strings.NewReader("tcp alice:http bob:smtp\ntcp 192.0.2.1:1 192.0.2.2:2\n"), Columns{Flow: []string{"2", "3"}})
	assert.NoError(t, err)
	assert.Equal(t, "preamble lines skipped: 1, ending with \"tcp alice:http bob:smtp\"\n", notes)
}

func TestRowsWithoutAFlowKeepTheOutputAligned(t *testing.T) {
	const two, four = "192.0.2.1:49152 198.51.100.2:443\n", "192.0.2.1,49152,198.51.100.2,443\n"
	for _, c := range []struct{ header, row, flow, endpoints string }{
		{"", "192.0.2.1,,192.0.2.2,", four, ","},
		{"", "-,-,-,-", four, ","},
		{"", "\t7\t\t8", strings.ReplaceAll(four, ",", "\t"), ","},
		{"", "192.0.2.1,0,192.0.2.2,3.3", four, "192.0.2.1:0,"},
		{"", "192.0.2.1,0x0303,192.0.2.2,0X00fF", four, ","},
		{"", "*,1,2001:db8::b,255.15", four, ","},
		{"", "*:* *:*", two, ","},
		{"", "0.0.0.0:22 0.0.0.0:*", two, "0.0.0.0:22,"},
		{"", "*%lo:53 [::]:*", two, ","},
		{"", "- [::1]:5", two, ",[::1]:5"},
		{"x,sa,sp,da,dp\n", "arp,,,,", "tcp," + four, ","},
	} {
		actual, notes, err := readWithNotes(strings.NewReader(c.header+c.row+"\n"+c.flow+c.row+"\n"), Columns{})
		assert.NoError(t, err, c.row)
		assert.Equal(t, c.endpoints+"\n"+row4+c.endpoints+"\n", actual, c.row)
		assert.Equal(t, "rows without a flow, whose numbers are left empty: 2\n", notes, c.row)
	}
	actual, err := read(strings.NewReader("- - - -\n"+two[:len(two)-1]+" 1.5 7"), Columns{Time: "3", Host: "4"})
	assert.NoError(t, err)
	assert.Equal(t, ",\n"+row4[:len(row4)-1]+" at 1500000000 on 7\n", actual)
}

func TestACommentThatNamesTheRemoteEndpointFirstIsAnError(t *testing.T) {
	const two, four = "198.51.100.2:443,192.0.2.1:49152\n", "198.51.100.2,443,192.0.2.1,49152\n"
	for _, c := range []struct{ comment, row, columns string }{
		{"# remote_ip,remote_port,local_ip,local_port (exported)", four, "3,4,1,2"},
		{"# Remote IP, Remote Port, Local IP, Local Port (exported)", four, "3,4,1,2"},
		{"# columns: dst port src port", four, "3,4,1,2"},
		{"# columns=remote,local", two, "2,1"},
		{"# Peer Address:Port  Local Address:Port (exported)", two, "2,1"},
		{"# dst;src, captured on 192.0.2.9", two, "2,1"},
	} {
		text := "Title\n" + c.comment + "\n# another comment\n" + c.row
		actual, err := readText(text)
		assert.ErrorContains(t, err, "line 2: this comment names the remote endpoint first", c.comment)
		assert.Equal(t, 1, strings.Count(fmt.Sprint(err), "-columns"), c.comment)
		assert.Empty(t, actual)

		actual, err = readText(text, strings.Split(c.columns, ",")...)
		assert.NoError(t, err, c.comment)
		assert.Equal(t, row4, actual, c.comment)
	}
	_, err := readText("-,-\n# remote,local (exported)\n" + two)
	assert.ErrorContains(t, err, "line 2: this comment", "a row without a flow is not the first flow")

	for _, text := range []string{
		"# Exported to CSV from Wireshark\n" + row4,
		"# local,remote (exported)\n" + row4,
		"# Local IP, Local Port, Remote IP, Remote Port (exported)\n192.0.2.1,49152,198.51.100.2,443\n",
		"# sorted by remote, local\n192.0.2.1,49152,198.51.100.2,443\n",
		"# remote,local (exported)\nlocal,remote\n" + row4,
		row4 + "# remote,local (exported)\n",
	} {
		actual, err := readText(text)
		assert.NoError(t, err, text)
		assert.Equal(t, row4, actual, text)
	}
}

func TestProtocolColumn(t *testing.T) {
	const valid, invalidAddress, invalidPort = ",192.0.2.1,49152,198.51.100.2,443\n", ",00:00:5e:00:53:01,0,man,0\n", ",192.0.2.1,0x03,198.51.100.2,0x03\n"
	for _, c := range []struct {
		header  string
		columns []string
	}{
		{"Proto,SrcAddr,Sport,DstAddr,Dport", nil},
		{"# pr,sa,sp,da,dp", nil},
		{"PROTOCOL,a,b,c,d", strings.Fields("a b c d")},
		{"pr,sa,sp,da,dp", strings.Fields("2 3 4 5")},
		{"Title\nproto,a,b,c,d", strings.Fields("2 3 4 5")},
	} {
		for _, delimiter := range []string{",", "\t", " "} {
			readRows := func(rows string) (string, error) {
				return readText(strings.ReplaceAll(c.header+"\n"+rows, ",", delimiter), c.columns...)
			}
			for protocol := range strings.FieldsSeq("1 58 1.0 001 icmp ICMP icmp6 ICMPv6 IPv6-ICMP") {
				actual, err := readRows(protocol + ",192.0.2.1,0,198.51.100.2,8.0\ntcp" + valid + protocol + valid + protocol + invalidPort)
				assert.NoError(t, err, c.header)
				assert.Equal(t, ",\n"+row4+",\n,\n", actual, "%s: %s", c.header, protocol)
			}
			for protocol := range strings.FieldsSeq("TLSv1.3 llc 132 -") {
				actual, err := readRows(protocol + invalidAddress + protocol + valid + protocol + invalidPort)
				assert.NoError(t, err, c.header)
				assert.Equal(t, ",\n"+row4+",\n", actual, "%s: %s", c.header, protocol)
			}
			for protocol := range strings.FieldsSeq("6 17 33 6.0 tcp UDP Dccp") {
				for row, cause := range map[string]string{invalidAddress: "local address", invalidPort: "local port"} {
					actual, err := readRows(protocol + valid + protocol + row)
					assert.ErrorContains(t, err, cause, "%s: %s", c.header, protocol)
					assert.Equal(t, row4, actual)
				}
			}
		}
	}
}

func TestProtocolColumnKeepsOtherErrors(t *testing.T) {
	for row, cause := range map[string]string{
		"1.5,icmp,192.0.2.1:0":                 "each row needs 4 fields",
		"noon,icmp,192.0.2.1:0,198.51.100.2:0": "is not a time",
		"noon,man,0,0":                         "is not a time",
		"1.5,sctp,192.0.2.1:1,[2001:db8::b]:6": "one address is IPv4",
		"t,proto,dst,src":                      "a second header",
		",proto,b,a":                           "a second header",
		",kind,server,client":                  "a second header",
	} {
		_, err := read(strings.NewReader("t,proto,src,dst\n1.5,tcp,"+row4+row), Columns{Time: "t"})
		assert.ErrorContains(t, err, "line 3: ", row)
		assert.ErrorContains(t, err, cause, row)
	}
}

func TestProtocolColumnIsLocated(t *testing.T) {
	const spaced = "192.0.2.1:49152 198.51.100.2:443"
	for _, c := range []struct{ name, columns, text, expected string }{
		{"two protocol columns", "src,dst", "proto,Protocol,src,dst\n6,TLSv1.3," + row4 + "1,DNS," + row4, row4 + ",\n"},
		{"netstat", "4,5", "Proto Recv-Q Send-Q Local Address Foreign Address State\nicmp6 0 0 " + spaced + " 7\ntcp 0 0 " + spaced + " ESTABLISHED", ",\n" + row4},
		{"joined Zeek logs", "1,2", "#fields\ta\tb\tproto\tn\n" + strings.ReplaceAll(spaced+" tcp 1\n#fields a b n proto\n"+spaced+" 1 tcp\n"+spaced+" 6 icmp", " ", "\t"), row4 + row4 + ",\n"},
		{"names of several words", "1,2", "Local Address Peer Address Proto a b c\n" + spaced + " tcp 1 1 1", row4},
		{"a title", "2,3", "Protocol\n1," + row4, row4},
		{"a chosen column", "pl,pr", "pl,pr\n" + row4 + "192.0.2.1:1,x", row4},
	} {
		actual, err := readText(c.text, strings.Split(c.columns, ",")...)
		assert.Equal(t, c.name == "a chosen column", err != nil, "%s: %v", c.name, err)
		assert.Equal(t, c.expected, actual, c.name)
	}
}

func TestInvalidRowsAreErrors(t *testing.T) {
	for row, cause := range map[string]string{
		"192.0.2.1:65536,198.51.100.2:443":     `local port "65536"`,
		"192.0.2.1:49.000,198.51.100.2:443":    `local port "49.000"`,
		"192.0.2.1:49.152,198.51.100.2:443":    `local port "49.152"`,
		"192.0.2.1:1,198.51.100.2:443.5":       `remote port "443.5"`,
		"192.0.2.1:1,198.51.100.2:0x50":        `remote port "0x50"`,
		"-,198.51.100.2:70000":                 `remote port "70000"`,
		"192.0.2.1:1,198.51.100.256:443":       "remote address",
		"192.0.2.1,198.51.100.2":               "is not address:port",
		"2001:db8::a:5,2001:db8::b:6":          "[address]:port",
		"192.0.2.1:1,[2001:db8::b]:6":          "one address is IPv4 and the other IPv6",
		"192.0.2.1:1":                          "this has 1",
		"192.0.2.1:1,198.51.100.2:2,tcp":       "this has 3",
		"localhost:80 example.com:443":         "local address",
		"oops,198.51.100.2:443":                "local endpoint",
		"dst=198.51.100.2:443 src=192.0.2.1:2": "local address",
		"Summary of fe80::1":                   "each row needs 2 fields",
		"\xff\xfe1\x009\x002\x00":              "UTF-8",
		"\xd4\xc3\xb2\xa1\x02\x00\x04\x00":     "tshark example",
		strings.Repeat("1", maxLineBytes+1):    "longer than 64 KiB",
	} {
		actual, err := readText(row + "\nlocal,remote\n" + row4)
		assert.ErrorContains(t, err, "line 1: ")
		assert.ErrorContains(t, err, cause)
		assert.Empty(t, actual)

		actual, err = readText("local,remote\r\n" + row4 + "\r\n" + row + "\n" + row6)
		assert.ErrorContains(t, err, "line 4: ")
		assert.Equal(t, row4, actual)
	}
}

func TestColumnsAreSuggestedOnlyWhereTheyCouldHelp(t *testing.T) {
	for text, helps := range map[string]bool{
		"192.0.2.1:1,198.51.100.2:2,tcp":                     true,
		"192.0.2.1,198.51.100.2,1,2":                         true,
		"src,dst,p,q\n192.0.2.1,198.51.100.2,1,2":            true,
		`{"local":"192.0.2.1:1","remote":"198.51.100.2:2"}`:  false,
		"[\n {\n  \"local\": \"192.0.2.1:1\",":               false,
		`["192.0.2.1:1", "198.51.100.2:2", 3]`:               false,
		row4 + `{"a":"192.0.2.1:1","b":"198.51.100.2:2"}`:    false,
		"192.0.2.1,198.51.100.2,tcp":                         false,
		"192.0.2.1:70000,198.51.100.2:2":                     false,
		"192.0.2.1:1,[2001:db8::b]:6":                        false,
		"sa,sp,da,dp,pr\n192.0.2.1,70000,198.51.100.2,2,6":   false,
		"# local,remote\nTitle\n" + row4:                     false,
		strings.Repeat("Title\n", maxPreambleLines+1) + row4: false,
		"some prose\nand no flows":                           false,
	} {
		_, err := readText(text)
		require.Error(t, err, text)
		assert.Equal(t, helps, strings.Contains(err.Error(), "-columns"), "%s: %v", text, err)
	}
}

func TestInvalidWideRowsAreErrors(t *testing.T) {
	const good = ",192.0.2.1,198.51.100.2,49152,443,6\n"
	for row, cause := range map[string]string{
		",192.0.2.1,198.51.100.2,443,6":                          "each row needs 6 fields, and this has 5",
		",192.0.2.1,198.51.100.2,49,152,443,6":                   "this has 7",
		",192.0.2.1,198.51.100.2,,70000,6":                       `remote port "70000"`,
		",alice,bob,1,2,6":                                       "local address",
		",192.0.2.1,198.51.100.2,1,2,\"6":                        "unterminated quote",
		"\"ditto\n" + good + "5\"" + good:                        "unterminated quote",
		"\"" + strings.Repeat("\n", maxRowLines) + "\n\"" + good: "unterminated quote",
	} {
		actual, err := readText(wideHeader + good + row + "\n" + good)
		assert.ErrorContains(t, err, "line 3: ")
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, row4, actual)
	}
	_, err := readText("sa,da,sp,dp,pr\nSummary\n192.0.2.1,192.0.2.2,1,2,6\nalice,bob,1,2,6\n")
	assert.ErrorContains(t, err, "line 4: ", "a flow ends the summary")
}

func TestAmbiguousHeadersAreRejected(t *testing.T) {
	for _, text := range []string{
		"server,client\n" + row4, "Ziel;Quelle\n" + row4, "remote,remote\n" + row4, "addr2,addr1\n" + row4,
		"Ziel Quelle\n192.0.2.1:1 192.0.2.2:2\n", "server client\n" + row4, "Remote End, Local End\n" + row4,
		"ip,ip,port,port\n192.0.2.1,1,192.0.2.2,2\n", "time,remote,local\n" + row4, "# server, client\n" + row4,
		"server,client\n(address:port)\n" + row4, "src,dst,sport,x\n192.0.2.1,192.0.2.2,1,2\n", ss,
		"src,src_ip,dst\n192.0.2.9:1," + row4,
	} {
		actual, err := readText("Title\n" + text)
		assert.ErrorContains(t, err, "-columns", text)
		assert.Empty(t, actual)
	}
}

type repeatingReader string

func (e repeatingReader) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestInputWithNoFlowIsRejectedQuickly(t *testing.T) {
	for _, r := range []io.Reader{repeatingReader("x"), repeatingReader("\x00"), repeatingReader("prose\n"), strings.NewReader("garbage\n")} {
		_, err := read(r, Columns{})
		assert.ErrorContains(t, err, "line 1: ")
	}
	_, err := readText(row4 + row4[:len(row4)-1] + strings.Repeat(" ", maxLineBytes-len(row4)+1) + "\r\n")
	assert.NoError(t, err, "exactly 64 KiB")
}

func TestReadErrorLeavesNoPartialRow(t *testing.T) {
	broken := errors.New("broken")
	actual, err := read(io.MultiReader(strings.NewReader(row6+row4[:len(row4)-2]), iotest.ErrReader(broken)), Columns{})
	assert.ErrorIs(t, err, broken)
	assert.Equal(t, row6, actual)
}

func TestMemoryIsConstant(t *testing.T) {
	var rows int
	var heap []int64
	generator := func(Flow) Generator {
		if rows++; rows == 5000 || rows == 50_000 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			heap = append(heap, int64(m.HeapAlloc))
		}
		return secureseq.Default()
	}
	text := "x,src,dst\n" + strings.Repeat("x,"+row4, 50_001)
	require.NoError(t, Formats["csv"].Copy(io.Discard, strings.NewReader(text), Columns{}, generator, nil))
	assert.Less(t, heap[1]-heap[0], int64(100_000))
}

func BenchmarkCopy(b *testing.B) {
	const rowCount = 20_000
	text := "proto,src,dst\n" + strings.Repeat("tcp,"+row4, rowCount)
	for b.Loop() {
		require.NoError(b, Formats["csv"].Copy(io.Discard, strings.NewReader(text), Columns{}, func(Flow) Generator { return secureseq.Default() }, nil))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*rowCount), "ns/row")
}

func FuzzRead(f *testing.F) {
	for _, text := range equivalentFiles {
		f.Add(text)
	}
	f.Add("192.0.2.1:49152")
	f.Add(ss)
	f.Fuzz(func(t *testing.T, text string) {
		read(strings.NewReader(text), Columns{Time: "3", Host: "time"})
		read(strings.NewReader(text), Columns{Time: "6"})
		for _, columns := range [][]string{nil, {"4", "5"}} {
			clean, err := readText(text, columns...)
			completeRows := regexp.MustCompile(`(?m)^(,.*|.*,)\n`).ReplaceAllString(clean, "")
			again, errAgain := readText(completeRows)
			require.NoError(t, errAgain)
			require.Equal(t, completeRows, again)

			// Only a quoted line break lets one row span two lines.
			if lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }); err == nil && !strings.Contains(text, `"`) {
				withAddress := slices.DeleteFunc(lines, func(line string) bool {
					comment := strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(line, "\ufeff"), " "), "#")
					return comment || !strings.Contains(line, "192.0.2.1") && !strings.Contains(line, "db8::a")
				})
				require.GreaterOrEqual(t, strings.Count(clean, "\n"), len(withAddress), "a line was dropped")
			}
		}
		if expected, err := netip.ParseAddrPort(text); err == nil {
			actual, err := Parse([]string{text, text})
			require.NoError(t, err)
			require.Equal(t, netip.AddrPortFrom(expected.Addr().WithZone(""), expected.Port()), actual.Local)
		}
	})
}
