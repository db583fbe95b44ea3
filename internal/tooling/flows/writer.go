package flows

import (
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/secureseq"
)

// A Generator is secureseq's or md5legacy's.
type Generator interface {
	TCPSequenceNumber(secureseq.Tuple4) secureseq.ISN
	TCPv6SequenceNumber(secureseq.Tuple6) secureseq.ISN
	DCCPSequenceNumber(secureseq.Tuple4) uint64
	DCCPv6SequenceNumber(secureseq.Tuple6) uint64
	IPv4PortEphemeral(local, remote [4]byte, remotePort uint16) uint64
	IPv6PortEphemeral(local, remote [16]byte, remotePort uint16) uint64
}

// computeNumbers returns the numbers in the order of the output's columns.
func (f *Flow) computeNumbers(g Generator) [4]uint64 {
	var buffer message.TupleBuffer
	tuple, _ := buffer.Set(&f.Local, &f.Remote) // layout.parse has checked the addresses
	if tuple.V4 != nil {
		t := secureseq.Tuple4(*tuple.V4)
		isn := g.TCPSequenceNumber(t)
		return [4]uint64{uint64(isn.Seq), uint64(isn.TSOffset), g.DCCPSequenceNumber(t), g.IPv4PortEphemeral(t.Local, t.Remote, t.RemotePort)}
	}
	t := secureseq.Tuple6(*tuple.V6)
	isn := g.TCPv6SequenceNumber(t)
	return [4]uint64{uint64(isn.Seq), uint64(isn.TSOffset), g.DCCPv6SequenceNumber(t), g.IPv6PortEphemeral(t.Local, t.Remote, t.RemotePort)}
}

// A Format is a header, and the text around a row's six values. No value needs escaping.
type Format struct {
	header      string
	affixes     [7]string
	emptySuffix string // ends a row that has no flow
}

// Formats are the output formats by name. JSON has the port offset as a string,
// since JavaScript would round its 64 bits.
var Formats = map[string]*Format{
	"csv": {"local,remote,tcp_seq,ts_offset,dccp_seq,port_offset\n", [7]string{"", ",", ",", ",", ",", ",", "\n"}, ",,,,\n"},
	"jsonl": {"", [7]string{`{"local":"`, `","remote":"`, `","tcp_seq":`, `,"ts_offset":`, `,"dccp_seq":`, `,"port_offset":"`, "\"}\n"},
		`","tcp_seq":null,"ts_offset":null,"dccp_seq":null,"port_offset":null}` + "\n"},
}

// Copy writes a row for each row of r, with the numbers of that flow's generator.
// The rows before a bad one are written too. It calls notify with messages about skipped lines.
func (format *Format) Copy(w io.Writer, r io.Reader, c Columns, generator func(Flow) Generator, notify func(string)) error {
	// Before each read, the rows so far go to another goroutine. So a coprocess gets
	// each row at once, and a file is parsed while its earlier rows are written.
	var writing []Flow
	var writer sync.WaitGroup
	in, text, writeErr := reader{columns: c, notify: notify, counts: map[string]int64{}, preambleLines: map[int64]string{}}, []byte(format.header), error(nil)
	in.lineReader = newLineReader(r, func() error {
		if writer.Wait(); writeErr != nil {
			return writeErr
		}
		in.rows, writing = writing[:0], in.rows
		writer.Go(func() {
			for i := range writing {
				text = format.appendRow(text, &writing[i], generator)
			}
			_, writeErr = w.Write(text)
			text = text[:0]
		})
		return nil
	})
	err := in.read()
	in.beforeRead()
	if writer.Wait(); writeErr != nil || err == io.EOF {
		return writeErr
	}
	return fmt.Errorf("line %d: %w", in.lineNumber, err)
}

func (format *Format) appendRow(b []byte, f *Flow, generator func(Flow) Generator) []byte {
	b = f.Local.AppendTo(append(b, format.affixes[0]...))
	b = f.Remote.AppendTo(append(b, format.affixes[1]...))
	if !f.IsComplete() {
		return append(b, format.emptySuffix...)
	}
	for i, n := range f.computeNumbers(generator(*f)) {
		b = strconv.AppendUint(append(b, format.affixes[2+i]...), n, 10)
	}
	return append(b, format.affixes[6]...)
}
