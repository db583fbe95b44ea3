package flows

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const maxSummaryLines = 4 // in nfdump's Summary block

var errAmbiguousHeader = errors.New("neither a flow nor a header that says which endpoint is local")

// A reader classifies each line as a row, a header, a comment or part of the preamble.
type reader struct {
	*lineReader
	preamble
	columns  Columns
	byNumber bool // the columns need no header
	notify   func(string)
	counts   map[string]int64 // for notify, at the end

	layout     *layout // nil until a header or the first flow fixes it
	rows       []Flow  // parsed, but not yet written
	sawFlow    bool
	summaryEnd int64 // a line number
}

// read returns io.EOF after the last row. Any other error is that of line r.lineNumber.
func (r *reader) read() (err error) {
	_, r.byNumber = r.columns.resolve(nil)
	var line string
	for err == nil {
		line, err = r.readLine()
		switch {
		case !r.preambleEnded && startsJSON(line):
			return errors.New("this is JSON, and gen reads only rows of text, such as CSV")
		case !r.preambleEnded && (err == io.EOF || len(r.preambleLines) > maxPreambleLines):
			err = cmp.Or(r.checkPreamble(""), err)
		case err == nil:
			err = r.processLine(line)
		}
	}
	for _, description := range slices.Sorted(maps.Keys(r.counts)) {
		r.notify(fmt.Sprint(description, ": ", r.counts[description]))
	}
	if r.columnsCouldHelp(line, err) {
		return fmt.Errorf("%w; name or number the flow's columns, local endpoint first, as in -columns 4,5", err)
	}
	return err
}

func (r *reader) processLine(line string) error {
	switch text, isComment := strings.CutPrefix(strings.TrimSpace(line), "#"); {
	case r.hasOnlySeparators(text):
	case isComment:
		return r.processComment(line, text)
	case r.preambleEnded:
		return r.processRow(line)
	case containsAddress(line) || hasOnlyPorts(line):
		if err := r.checkPreamble(line); err != nil {
			return err
		}
		return r.processRow(line)
	case r.adoptHeader(line):
		r.endPreamble()
	default:
		r.preambleLines[r.lineNumber] = line
		if slices.ContainsFunc(r.splitWords(line), isProtocolColumnName) {
			r.headerText = line
		}
	}
	return nil
}

// hasOnlySeparators is false for an odd number of quotes, which opens a cell.
func (r *reader) hasOnlySeparators(text string) bool {
	return text == "" || isSeparator[text[0]] && len(r.splitWords(text)) == 0 && strings.Count(text, `"`)%2 == 0
}

func (r *reader) processRow(line string) error {
	l := r.layout
	if l == nil {
		l = r.inferLayout(line)
	}
	cells, err := r.readCells(l, line)
	if err != nil {
		return err
	}
	f, err := l.parse(cells, r.columns.TimeUnit)
	if (err != nil || !f.IsComplete()) && !containsAddress(line) {
		if strings.HasPrefix(line, "Summary") {
			r.summaryEnd = r.lineNumber + maxSummaryLines
		}
		// A protocol column makes invalid endpoints acceptable, so even a header that can't be adopted must be recognised.
		hasColumnNames := l.protocolIndexes != nil && (countEndpointNames(cells) > 1 || slices.ContainsFunc(cells, isProtocolColumnName))
		switch {
		case r.header != "" && r.header == normalizeName(line):
			r.counts["repeats of the header"]++
			return nil
		case hasColumnNames || r.adoptHeader(line):
			return errors.New("a second header, or one below the first flow; each layout needs a run of its own")
		case r.lineNumber < r.summaryEnd:
			return nil
		}
	}
	r.sawFlow = r.sawFlow || f.IsComplete()
	if err == nil && f.IsComplete() && r.layout == nil {
		err = r.checkComments(l)
	}
	if err != nil {
		return err
	}
	r.rows, r.summaryEnd = append(r.rows, f), 0
	if f.IsComplete() {
		r.layout = l
	} else {
		r.counts["rows without a flow, whose numbers are left empty"]++
	}
	return nil
}

// inferLayout returns the layout of row, for a file without a header.
func (r *reader) inferLayout(row string) *layout {
	c, found := r.columns, rowDelimiter().FindStringSubmatch(row)
	delimiter := rune(cmp.Or(found[len(found)-1], " ")[0])
	if c.Flow == nil { // the flow fills the first four or two of the columns that the time and the host leave
		free := slices.DeleteFunc(strings.Split("123456", ""), func(n string) bool { return n == c.Time || n == c.Host })
		c.Flow = free[:4]
		if taken := 6 - len(free); hasJoinedPort(row) || len(r.splitCells(row, delimiter))-taken < 4 {
			c.Flow = free[:2]
		}
	}
	l, _ := c.resolve(nil)
	l.delimiter = delimiter
	if r.columns.Flow == nil {
		l.fieldCount, l.flowOnly = len(slices.Concat(l.columnIndexes[:]...)), true
	} else {
		r.findNumberedProtocolColumns(&l, row)
	}
	return &l
}

// columnsCouldHelp reports whether the line that failed contains a flow, and the columns in use may be wrong.
func (r *reader) columnsCouldHelp(line string, err error) bool {
	headerIsCorrect := r.layout != nil && (!r.preambleEnded || errors.Is(err, errInvalidPort))
	if r.columns.Flow != nil || r.sawFlow || headerIsCorrect || len(r.preambleLines) > maxPreambleLines {
		return false
	}
	portCount := len(slices.DeleteFunc(r.splitWords(line), func(word string) bool { return !isDigits(word) }))
	endpoints := slices.DeleteFunc(r.splitWords(line), func(word string) bool {
		endpoint, _ := parseEndpoint(word, "0", portCount > 1 && !hasJoinedPort(word))
		return !endpoint.IsValid()
	})
	return len(endpoints) > 1
}
