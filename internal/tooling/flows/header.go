package flows

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Columns are the user's choices, each a name in the header or a number from 1.
type Columns struct {
	Flow       []string // none, two or four, local endpoint first
	Time, Host string   // may be empty
	TimeUnit   string   // as for [ParseTime]
}

type role int // what a column holds; a port's role follows its address's

const (
	localAddr role = iota
	localPort
	remoteAddr
	remotePort
	flowTime
	hostID
	anyAddr                                // the name doesn't say of which endpoint
	anyPort                                // likewise
	clientOrServer                         // a client or a server, either of which may be local
	roleCount, unknown = anyAddr, role(-1) // a layout has only the roles before anyAddr
)

// knownNames match names as [normalizeName] returns them. Most are a side, a protocol and a
// noun, as in tcp.srcport or Source IP. The others are Zeek's, nfdump's and flow meters'.
var knownNames = sync.OnceValue(func() []*regexp.Regexp {
	const local, remote = "(local|source|src|from)", "(remote|destination|dest|dst|peer|foreign|to)"
	const protocol, address = "(ip|ipv4|ipv6|tcp|udp|dccp|l4|transport)?", "(addr|address|addressport|host|endpoint)?"
	compile := func(side, noun, others string) *regexp.Regexp {
		return regexp.MustCompile("^((" + protocol + side + "|" + side + protocol + ")" + noun + others + ")$")
	}
	return []*regexp.Regexp{
		localAddr: compile(local, address, "|idorigh|sa|saddr|sip|laddr"), localPort: compile(local, "port", "|idorigp|sp|sport|lport"),
		remoteAddr: compile(remote, address, "|idresph|da|daddr|dip|raddr"), remotePort: compile(remote, "port", "|idrespp|dp|dport|rport"),
		anyAddr: compile("", address, ""), anyPort: compile("", "port", ""), clientOrServer: regexp.MustCompile("^(client|server)$"),
	}
})

// normalizeName keeps a name's letters, in lower case, and its digits.
func normalizeName(name string) string {
	return punctuation().ReplaceAllString(strings.ToLower(name), "")
}

func findRole(name string) role {
	name = normalizeName(name)
	return role(slices.IndexFunc(knownNames(), func(known *regexp.Regexp) bool { return known != nil && name != "" && known.MatchString(name) }))
}

func (r role) isLocal() bool  { return r == localAddr || r == localPort }
func (r role) isRemote() bool { return r == remoteAddr || r == remotePort }

// countEndpointNames counts the names of columns for one particular endpoint.
func countEndpointNames(names []string) (count int) {
	for _, name := range names {
		if r := findRole(name); r.isLocal() || r.isRemote() || r == clientOrServer {
			count++
		}
	}
	return count
}

// hasRemoteFirstNames reports whether text has count consecutive column names, of which the first
// is remote and another is local. It tries single words, and then names such as "Remote Address".
func hasRemoteFirstNames(text string, count int) bool {
	words := strings.FieldsFunc(text, func(c rune) bool { return c == ':' || c == '=' || c < 256 && isSeparator[c] })
	var wordRoles, nameRoles []role
	name := ""
	for _, word := range words {
		wordRoles = append(wordRoles, findRole(word))
		if name += word; findRole(word) != unknown && findRole(name) != unknown && nameRoles != nil && nameRoles[len(nameRoles)-1] != unknown {
			nameRoles[len(nameRoles)-1] = findRole(name)
		} else {
			name, nameRoles = word, append(nameRoles, findRole(word))
		}
	}
	for _, roles := range [][]role{wordRoles, nameRoles} {
		for ; len(roles) >= count; roles = roles[1:] {
			if run := roles[:count]; run[0].isRemote() && slices.ContainsFunc(run, role.isLocal) && !slices.Contains(run, unknown) {
				return true
			}
		}
	}
	return false
}

// resolve finds the columns among a header's names, and reports whether all required ones are present.
// With no names, it resolves only the columns that were chosen by number.
func (c Columns) resolve(names []string) (l layout, ok bool) {
	chosen, previous, ok := [roleCount]string{flowTime: c.Time, hostID: c.Host}, unknown, true
	for i, column := range c.Flow {
		chosen[i*4/len(c.Flow)] = column // two columns are the two addresses
	}
	for i, name := range names {
		r := role(slices.IndexFunc(chosen[:], func(column string) bool { return column != "" && normalizeName(column) == normalizeName(name) }))
		if r == unknown && c.Flow == nil {
			r = findRole(name)
		}
		if r == anyAddr && len(names) == 4 && i%2 == 0 && findRole(names[i+1]) == anyPort {
			r = role(i) // address, port, address, port
		} else if r == anyPort && (previous == localAddr || previous == remoteAddr) {
			r = previous + 1
		}
		if previous = r; r != unknown && r < roleCount {
			l.columnIndexes[r] = append(l.columnIndexes[r], i)
		}
	}
	for r, column := range chosen {
		if n, err := strconv.Atoi(column); err == nil {
			l.columnIndexes[r] = []int{n - 1}
		}
		ok = ok && (column == "" || l.hasColumn(role(r)))
	}
	l.findProtocolColumns(names)
	l.fieldCount, l.flowOnly = len(names), len(names) == 2 || len(names) == 4 && l.hasColumn(localPort)
	return l, ok && l.hasColumn(localAddr) && l.hasColumn(remoteAddr) && l.hasColumn(localPort) == l.hasColumn(remotePort)
}

// areAllNames reports whether every word is a known column name, or one that the user chose.
func (c Columns) areAllNames(words []string) bool {
	chosen := normalizeName(strings.Join(c.Flow, "") + c.Time + c.Host)
	return !slices.ContainsFunc(words, func(word string) bool {
		name, number := normalizeName(word), strconv.Itoa(slices.Index(words, word)+1)
		return name == "" || findRole(name) == unknown && !isProtocolColumnName(name) && !strings.Contains(chosen, name) && number != c.Time && number != c.Host
	})
}
