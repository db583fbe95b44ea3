package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/offload"
	"github.com/netseq/netseq/internal/tooling/report"
)

var offloadCommand = command{
	name: "offload", arguments: "[flags] [-hash NAME FILE]", summary: "time hashing in the kernel against hashing in process",
	help: `Measures whether the processor's hash instructions, or Linux's AF_ALG sockets, are
ever faster than hashing in process. With a FILE, or - for standard input, it
prints the line that sha1sum or the like would, and its timings on standard error.

  netseq offload
  netseq offload -run '^uuid' -format markdown
  netseq offload -hash sha1 debian.iso
`,
	define: func(flags *flag.FlagSet) func(console, []string) error {
		m := defineMeasurementFlags(flags, 10*time.Second)
		var algorithm *offload.Algorithm
		defineChoiceFlag(flags, "hash", "FILE's `algorithm`", &algorithm, offload.Algorithms)
		return func(c console, args []string) error {
			if algorithm != nil && len(args) == 1 {
				return c.readInput(args[0], func(r io.Reader) error { return offloadFile(c, m, algorithm, r, args[0]) })
			} else if algorithm != nil || len(args) > 0 {
				return newUsageError("-hash needs exactly one FILE, and FILE needs -hash")
			}
			study, err := offload.NewStudy()
			if err != nil {
				return err
			}
			return runStudy(c, m, study)
		}
	},
}

func runStudy(c console, m *measurement, study *offload.Study) error {
	defer study.Close()
	err := m.run(c, study.Groups, func(r *measure.Result) []string { return slices.Concat(study.Notes, offload.DescribeCrossovers(r)) })
	if errors.Is(err, measure.ErrNoMatch) {
		fmt.Fprintln(c.err, strings.Join(study.Notes, "\n")) // the notes explain why rows are missing
	}
	return err
}

func offloadFile(c console, m *measurement, a *offload.Algorithm, r io.Reader, name string) error {
	study, digest, err := offload.NewFileStudy(a, r)
	if err != nil {
		return err
	}
	line := formatChecksumLine(digest, name)
	if m.format != report.Text && len(study.Groups) > 0 {
		study.Notes = append(study.Notes, line)
		return runStudy(c, m, study)
	}
	if _, err := fmt.Fprintln(c.out, line); err != nil || len(study.Groups) == 0 {
		fmt.Fprintln(c.err, strings.Join(study.Notes, "\n"))
		return err
	}
	return runStudy(console{c.in, c.err, c.err}, m, study)
}

// formatChecksumLine escapes a name as sha1sum does.
func formatChecksumLine(digest []byte, name string) string {
	escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name)
	if escaped != name {
		return fmt.Sprintf(`\%x  %s`, digest, escaped)
	}
	return fmt.Sprintf("%x  %s", digest, name)
}
