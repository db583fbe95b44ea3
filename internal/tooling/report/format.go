package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// A Format is an output format for a [measure.Result]. It is a flag.Value.
type Format string

// The formats that callers refer to.
const Text, CSV, JSON Format = "text", "csv", "json"

// writers append one run.
var writers = map[Format]func(*bytes.Buffer, *measure.Result){Text: writeText, "markdown": writeMarkdown, "go": writeGo}

func (f *Format) String() string { return string(*f) }

// Set chooses a format by its name.
func (f *Format) Set(name string) error {
	if *f = Format(name); writers[*f] == nil && *f != JSON && *f != CSV {
		return fmt.Errorf("format %q is not text, markdown, csv, json or go", name)
	}
	return nil
}

// Write writes one run after another. CSV omits their notes, and JSON holds only the first.
func (f Format) Write(w io.Writer, runs ...*measure.Result) error {
	if f == JSON {
		e := json.NewEncoder(w)
		e.SetIndent("", " ")
		return e.Encode(runs[0])
	} else if f == CSV {
		_, err := w.Write(New(runs, nil).formatCSV(false))
		return err
	}
	var b bytes.Buffer
	for i, r := range runs {
		if i > 0 {
			b.WriteString("\n")
		}
		writers[f](&b, r)
	}
	_, err := b.WriteTo(w)
	return err
}

var linuxNamePattern = regexp.MustCompile(`^(secure_\w+)_(md5|siphash)`)

// FormatBenchmarkName names a row so that benchstat -col /impl sets it beside its baseline.
func FormatBenchmarkName(table, row string) string {
	operation, impl := path.Split(linuxNamePattern.ReplaceAllString(row, "$1/$2"))
	return table + "/" + operation + "impl=" + impl
}

func writeGo(b *bytes.Buffer, r *measure.Result) {
	m := r.Machine
	fmt.Fprintf(b, "goos: %s\ngoarch: %s\ncpu: %s\nbackend: %s\n", m.OS, m.Arch, m.Processor, m.Backend)
	for _, note := range r.Notes {
		fmt.Fprintf(b, "# %s\n", note)
	}
	for _, t := range r.Tables {
		for _, row := range t.Rows {
			fmt.Fprintf(b, "BenchmarkNetseq/%s\t1\t%.3f ns/op", FormatBenchmarkName(t.ID, row.Name), row.Nanoseconds)
			if row.Cycles > 0 {
				fmt.Fprintf(b, "\t%.3f cycles/op", row.Cycles)
			}
			b.WriteString("\n")
		}
	}
}
