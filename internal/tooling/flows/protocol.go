package flows

import (
	"slices"
	"strconv"
	"strings"
)

// A protocolClass says how a row's protocol affects its endpoints. If a row has several protocol columns, the highest class applies.
type protocolClass int

const (
	otherProtocol     protocolClass = iota // an invalid endpoint means no flow; Wireshark also has names such as TLSv1.3 for TCP
	transportProtocol                      // an invalid endpoint is an error, as it is without a protocol column
	icmpProtocol                           // never a flow, since the port columns hold a type and a code
)

var protocolClasses = map[string]protocolClass{
	"6": transportProtocol, "tcp": transportProtocol, "17": transportProtocol, "udp": transportProtocol, "33": transportProtocol, "dccp": transportProtocol,
	"1": icmpProtocol, "icmp": icmpProtocol, "58": icmpProtocol, "icmp6": icmpProtocol, "icmpv6": icmpProtocol, "ipv6-icmp": icmpProtocol,
}

func isProtocolColumnName(name string) bool {
	return slices.Contains([]string{"proto", "protocol", "pr"}, normalizeName(name))
}

// findProtocolColumns sets l.protocolIndexes from a header's names. It ignores columns that have another role.
func (l *layout) findProtocolColumns(names []string) {
	for i, name := range names {
		if isProtocolColumnName(name) && !slices.Contains(slices.Concat(l.columnIndexes[:]...), i) {
			l.protocolIndexes = append(l.protocolIndexes, i)
		}
	}
}

func (l *layout) classifyProtocol(cells []string) (class protocolClass) {
	if l.protocolIndexes == nil {
		return transportProtocol
	}
	for _, i := range l.protocolIndexes {
		if i >= len(cells) { // columns chosen by number allow short rows
			return transportProtocol
		}
		protocol := trimCell(cells[i])
		if protocol != "" && isDigits(protocol[:1]) {
			if number, err := parseInteger(protocol, 8); err == nil {
				protocol = strconv.Itoa(int(number))
			}
		}
		class = max(class, protocolClasses[strings.ToLower(protocol)])
	}
	return class
}

// findNumberedProtocolColumns is [layout.findProtocolColumns] for a layout that was inferred from row.
// It does nothing unless r.headerText lines up with row, since a name in a space-separated header may be several words.
func (r *reader) findNumberedProtocolColumns(l *layout, row string) {
	fieldCount := len(r.splitCells(strings.TrimRight(row, " "), l.delimiter))
	names := r.splitCells(strings.TrimRight(r.headerText, " "), l.delimiter)
	switch {
	case len(names) <= slices.Max(slices.Concat(l.columnIndexes[:]...)):
	case l.delimiter != ' ' || len(names) == fieldCount:
		l.findProtocolColumns(names)
	case r.namesBothEndpoints(r.headerText): // as netstat's does
		l.findProtocolColumns(names[:1])
	}
}
