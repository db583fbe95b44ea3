package flows

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxPreambleLines = 20

// A preamble holds what a reader has found above the first row.
type preamble struct {
	preambleLines     map[int64]string // by line number, without comments
	preambleEnded     bool
	header            string // as normalizeName returns it
	comment           string // the header as it was written, if it is a comment
	commentLineNumber int64
	headerText        string // the line that names the protocol column, if the columns are chosen by number

	// The line numbers of comments that would put the remote endpoint first in a flow of 2 or 4 fields.
	remoteFirstComments [5]int64
}

// processComment takes the line, and its text after the "#".
func (r *reader) processComment(line, text string) error {
	mayBeHeader := !r.preambleEnded && normalizeName(text) != r.header && r.columns.areAllNames(r.splitWords(text))
	for _, fieldCount := range []int{2, 4} {
		if r.layout == nil && r.columns.Flow == nil && hasRemoteFirstNames(text, fieldCount) {
			r.remoteFirstComments[fieldCount] = r.lineNumber
		}
	}
	switch {
	case isZeekHeader(text):
		r.endPreamble()
		r.layout, r.headerText = nil, text[len("fields "):]
		if !r.adoptHeader(r.headerText) && !r.byNumber {
			return errAmbiguousHeader
		}
	case containsAddress(text):
		r.counts["comments that contain an address"]++
	case mayBeHeader && r.header == "" && r.adoptHeader(text):
		r.comment, r.commentLineNumber = line, r.lineNumber
	case mayBeHeader && r.namesBothEndpoints(text):
		r.preambleLines[r.lineNumber] = line // a second header or an ambiguous one, which checkPreamble rejects
	}
	return nil
}

// checkPreamble ends a preamble that has no uncommented header, and rejects any of its lines
// that could be a header. row is the first row, or empty if there is none.
func (r *reader) checkPreamble(row string) error {
	chosen := append([]string{r.columns.Time, r.columns.Host}, r.columns.Flow...)
	names := slices.DeleteFunc(chosen, func(s string) bool { return s == "" || isDigits(s) })
	if len(names) > 0 && r.header == "" && row != "" {
		return fmt.Errorf("no header above this row has the flow's columns and the names %q", names)
	}
	// Under -columns, a single line is the header of an empty table.
	noFlows := len(r.preambleLines) > maxPreambleLines || row == "" && r.header == "" && len(r.preambleLines) > min(len(r.columns.Flow), 1)
	for _, number := range slices.Sorted(maps.Keys(r.preambleLines)) {
		text := r.preambleLines[number]
		afterHeader := r.comment != "" && number > r.commentLineNumber
		likeRow := isDelimited(text) || !isDelimited(row) && len(r.splitWords(text)) == len(r.splitWords(row))
		if noFlows || afterHeader || r.columns.Flow == nil && (likeRow || r.namesBothEndpoints(text)) {
			r.lineNumber = number
			return errAmbiguousHeader
		}
	}
	r.endPreamble()
	if r.comment != "" {
		r.notify(fmt.Sprintf("the comment on line %d is used as the header: %q", r.commentLineNumber, r.comment))
	}
	return nil
}

// checkComments rejects a comment that contradicts l, which was inferred from the first flow.
func (r *reader) checkComments(l *layout) error {
	fieldCount := 2
	if l.hasColumn(localPort) {
		fieldCount = 4
	}
	if r.remoteFirstComments[fieldCount] == 0 {
		return nil
	}
	r.lineNumber = r.remoteFirstComments[fieldCount]
	return errors.New("this comment names the remote endpoint first, but a row without a header has the local one first; " +
		"use -columns to number the flow's columns, local endpoint first")
}

func (r *reader) endPreamble() {
	if len(r.preambleLines) > 0 {
		last := r.preambleLines[slices.Max(slices.Collect(maps.Keys(r.preambleLines)))]
		r.notify(fmt.Sprintf("preamble lines skipped: %d, ending with %q", len(r.preambleLines), last))
		r.header = cmp.Or(r.header, normalizeName(last)) // it may be an unrecognised header, and repeat
	}
	r.preambleLines, r.preambleEnded = nil, true
}

func (r *reader) namesBothEndpoints(line string) bool {
	return countEndpointNames(r.splitWords(line)) > 1 && !isProse(line)
}

// adoptHeader adopts line's layout if it is a header with every required column, and reports whether it did.
func (r *reader) adoptHeader(line string) bool {
	const delimiters = "\t,;| "
	for _, delimiter := range delimiters {
		l, ok := r.columns.resolve(r.splitCells(strings.TrimRight(line, delimiters), delimiter))
		if !ok || r.byNumber && !r.namesBothEndpoints(line) || delimiter == ' ' && isProse(line) {
			continue
		}
		l.delimiter, r.header, r.headerText = delimiter, normalizeName(line), line
		if !r.byNumber { // numbers need no layout from it, and ss's header has more words than its rows
			r.layout = &l
		}
		return true
	}
	return false
}
