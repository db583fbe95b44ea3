package flows

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

const maxLineBytes, maxRowLines = 64 << 10, 100

// A lineReader reads one line at a time, so that each row is processed as it arrives
// and an unmatched quote can't consume the rest of the file.
type lineReader struct {
	input      io.Reader
	beforeRead func() error // called before each read of input, which may block
	scanner    *bufio.Scanner
	lineNumber int64
	afterCR    bool
	text       strings.Reader
	csv        *csv.Reader // of text
	wordBuffer []string    // reused by splitWords
}

func newLineReader(input io.Reader, beforeRead func() error) *lineReader {
	l := &lineReader{input: input, beforeRead: beforeRead}
	l.scanner, l.csv = bufio.NewScanner(l), csv.NewReader(&l.text)
	l.scanner.Buffer(make([]byte, maxLineBytes+len("\n\r")), 0)
	l.scanner.Split(l.splitLine)
	l.csv.FieldsPerRecord, l.csv.LazyQuotes, l.csv.ReuseRecord = -1, true, true
	return l
}

func (l *lineReader) Read(p []byte) (int, error) {
	if err := l.beforeRead(); err != nil {
		return 0, err
	}
	return l.input.Read(p)
}

// readLine returns io.EOF after the last line.
func (l *lineReader) readLine() (string, error) {
	l.lineNumber++
	// After a failed read, Scan returns a partial line, with port 44 for 443.
	if !l.scanner.Scan() || l.scanner.Err() != nil {
		return "", cmp.Or(l.scanner.Err(), io.EOF)
	}
	return strings.TrimPrefix(l.scanner.Text(), "\ufeff"), nil
}

// splitLine ends lines at LF, CRLF or CR.
func (l *lineReader) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if l.afterCR && len(data) > 0 && data[0] == '\n' {
		advance, data = 1, data[1:]
	}
	line, _, _ = bytes.Cut(data, []byte("\n"))
	line, _, atCR := bytes.Cut(line, []byte("\r"))
	switch {
	case bytes.IndexByte(line, 0) >= 0:
		return 0, nil, errors.New("not text: save it as UTF-8 or, for a pcap file, follow the tshark example in netseq help gen")
	case len(line) > maxLineBytes:
		return 0, nil, errors.New("longer than 64 KiB")
	case len(line) < len(data):
		l.afterCR = atCR
		return advance + len(line) + 1, line, nil
	case atEOF && len(line) > 0:
		return advance + len(line), line, nil
	}
	return 0, nil, nil
}

// splitCells returns cells that are valid until the next call. It appends a NUL, which no line
// contains, as a sentinel: if a quote is unterminated, the last cell ends with it.
func (l *lineReader) splitCells(line string, delimiter rune) []string {
	l.text.Reset(line + string(delimiter) + "\x00")
	l.csv.Comma, l.csv.TrimLeadingSpace = delimiter, delimiter != '\t'
	cells, _ := l.csv.Read() // with lazy quotes it can't fail
	return slices.DeleteFunc(cells, func(cell string) bool { return cell == "\x00" })
}

var isSeparator = [256]bool{',': true, ';': true, '|': true, '\t': true, ' ': true, '"': true, '\'': true}

// splitWords splits a line in which no field contains a separator or a quote. The words are valid until the next call.
func (l *lineReader) splitWords(line string) []string {
	l.wordBuffer = l.wordBuffer[:0]
	for start, end := 0, 0; start < len(line); start = end + 1 {
		for end = start; end < len(line) && !isSeparator[line[end]]; {
			end++
		}
		if end > start {
			l.wordBuffer = append(l.wordBuffer, line[start:end])
		}
	}
	return l.wordBuffer
}

// readCells returns the cells of the row that starts with line. It reads more lines while a quoted
// cell contains line breaks. An address in those lines means that the quote is unterminated.
func (l *lineReader) readCells(rowLayout *layout, line string) ([]string, error) {
	if rowLayout.flowOnly && len(l.splitWords(line)) == rowLayout.fieldCount {
		return l.wordBuffer, nil
	}
	firstLineNumber, cells := l.lineNumber, l.splitCells(line, rowLayout.delimiter)
	for open := len(cells) - 1; open >= 0 && strings.HasSuffix(cells[open], "\x00"); open = len(cells) - 1 {
		more, err := l.readLine()
		line += "\n" + more
		cells = l.splitCells(line, rowLayout.delimiter)
		if _, added, _ := strings.Cut(cells[open], "\n"); err != nil || containsAddress(added) || l.lineNumber-firstLineNumber == maxRowLines || len(line) > maxLineBytes {
			l.lineNumber = firstLineNumber
			return nil, errors.New("unterminated quote")
		}
	}
	return cells, nil
}
