// Package flows is the input and output of netseq gen. It reads a table with one
// flow on each row, and writes that flow's numbers. docs/command.md has the rules.
package flows

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/message"
)

// A Flow is a row's two endpoints. An endpoint that lacks its address or port is invalid.
// Zones are dropped, since they would copy the input's text to the output.
type Flow struct {
	Local, Remote netip.AddrPort
	Time          time.Time // from [Columns.Time]
	Host          uint64    // from [Columns.Host]
}

// IsComplete reports whether both endpoints are valid. Only then does f have numbers.
func (f *Flow) IsComplete() bool { return f.Local.IsValid() && f.Remote.IsValid() }

// A layout says which columns of a row hold its flow.
type layout struct {
	columnIndexes   [roleCount][]int // each role's columns: two where tshark gives ip.src beside ipv6.src
	protocolIndexes []int
	fieldCount      int // 0 allows any number
	delimiter       rune
	flowOnly        bool // there are no other columns, so any separator is accepted
}

func (l *layout) hasColumn(r role) bool { return l.columnIndexes[r] != nil }

// Parse reads a flow from two fields of address:port.
func Parse(endpoints []string) (Flow, error) {
	return (&layout{columnIndexes: [roleCount][]int{localAddr: {0}, remoteAddr: {1}}}).parse(endpoints, "")
}

func (l *layout) parse(cells []string, timeUnit string) (f Flow, err error) {
	// With a cell too many or too few, any number could be misread as a port.
	if l.fieldCount > 0 && len(cells) != l.fieldCount && (len(cells) < l.fieldCount || strings.TrimSpace(strings.Join(cells[l.fieldCount:], "")) != "") {
		return f, fmt.Errorf("each row needs %d fields, and this has %d", l.fieldCount, len(cells))
	}
	var text [roleCount]string
	for r, indexes := range &l.columnIndexes {
		for _, i := range indexes {
			if i >= len(cells) {
				return f, fmt.Errorf("there is no column %d", i+1)
			} else if cell := trimCell(cells[i]); text[r] == "" {
				text[r] = cell
			} else if cell != "" && cell != text[r] {
				return f, fmt.Errorf("two columns with the same meaning have different values, %q and %q", text[r], cell)
			}
		}
	}
	if protocol := l.classifyProtocol(cells); protocol != icmpProtocol {
		if f.Local, err = parseEndpoint(text[localAddr], text[localPort], l.hasColumn(localPort)); err != nil && protocol == transportProtocol {
			return f, fmt.Errorf("local %w", err)
		}
		if f.Remote, err = parseEndpoint(text[remoteAddr], text[remotePort], l.hasColumn(remotePort)); err != nil && protocol == transportProtocol {
			return f, fmt.Errorf("remote %w", err)
		}
	}
	if f.IsComplete() {
		if _, err := new(message.TupleBuffer).Set(&f.Local, &f.Remote); err != nil {
			return f, err
		}
	}
	// A row without a flow may lack its time and host too.
	isRequired := func(r role) bool { return l.hasColumn(r) && (f.IsComplete() || !isAbsent(text[r])) }
	if isRequired(hostID) {
		if f.Host, err = parseInteger(text[hostID], 64); err != nil {
			return f, fmt.Errorf("host %q is not an integer below 2^64", text[hostID])
		}
	}
	if isRequired(flowTime) {
		f.Time, err = ParseTime(text[flowTime], timeUnit)
		return f, err
	}
	return f, nil
}

var errInvalidPort = errors.New("not an integer from 0 to 65535")

func trimCell(cell string) string { return strings.Trim(strings.TrimSpace(cell), "'") }

func isAbsent(cell string) bool { return cell == "" || cell == "-" || cell == "*" }

func parseEndpoint(host, port string, hasPortColumn bool) (endpoint netip.AddrPort, err error) {
	if field, found := host, false; !hasPortColumn && !isAbsent(field) {
		// Without brackets, the last group of an IPv6 address would be misread as a port.
		if host, port, found = strings.CutLast(field, ":"); !found || strings.Contains(host, ":") && !strings.Contains(host, "]") {
			return endpoint, fmt.Errorf("endpoint %q is not address:port, or [address]:port for IPv6", field)
		}
	}
	zoneless, _, _ := strings.Cut(host, "%") // ss puts zones after IPv4 addresses and after brackets
	addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(zoneless, "["), "]"))
	if err != nil && !isAbsent(zoneless) {
		return endpoint, fmt.Errorf("address %q is neither IPv4 nor IPv6", host)
	}
	if number, err := parseInteger(port, 16); err == nil {
		endpoint = netip.AddrPortFrom(addr, uint16(number))
	} else if !isAbsent(port) && !isICMP(port) {
		return endpoint, fmt.Errorf("port %q is %w", port, errInvalidPort)
	}
	return endpoint, nil
}

// parseInteger accepts a spreadsheet's 443.0 or 443,00, but not 49.000, which may be thousands.
func parseInteger(s string, bits int) (uint64, error) {
	if i := len(strings.TrimRight(s, "0")) - 1; i >= 0 && (s[i] == '.' || s[i] == ',') && (s[i+1:] == "0" || s[i+1:] == "00") {
		s = s[:i]
	}
	return strconv.ParseUint(s, 10, bits)
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}
