package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/netseq/netseq/bench"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/report"
)

var benchCommand = command{
	name: "bench", arguments: "[flags]", summary: "print the MD5-against-SipHash cycle table",
	help: `Times MD5 against SipHash on this machine, beside the figures with which Linux
changed from one to the other in January 2017. Results name the commit, if Go
recorded it in the build; go run does so only with -buildvcs=true.

  netseq bench
  GOARCH=386 go run ./cmd/netseq bench      the 32-bit figures
  netseq bench -run '^tcp6/' -time 2s
  netseq bench -all -time 1m -format json > amd64.json
  netseq bench -count 10 -time 1s -format go | benchstat -col /impl -
`,
	define: func(flags *flag.FlagSet) func(console, []string) error {
		m := defineMeasurementFlags(flags, 3*time.Second)
		all := flags.Bool("all", false, "time every function and interface of the library, not TCP alone")
		return func(c console, args []string) error {
			if len(args) > 0 {
				return newUsageError("bench takes no arguments; to choose rows, use -run")
			}
			groups := bench.CycleTable()
			if *all || m.options.Filter.String() != "" {
				groups = append(groups, bench.Interfaces()...)
			} else {
				m.options.Filter = regexp.MustCompile("^tcp[46]/")
			}
			return m.run(c, groups, bench.CycleTableNotes)
		}
	},
}

// A measurement holds the flags that bench and offload share.
type measurement struct {
	options measure.Options
	format  report.Format
	count   int
}

func defineMeasurementFlags(flags *flag.FlagSet, defaultTime time.Duration) *measurement {
	m := &measurement{format: report.Text, options: measure.Options{Filter: defineFilterFlag(flags)}}
	flags.Var(&m.format, "format", "output `format`: text, markdown, csv, json, or go for benchstat")
	flags.DurationVar(&m.options.Duration, "time", defaultTime, "the total `duration` of a run")
	flags.IntVar(&m.count, "count", 1, "the `number` of runs")
	return m
}

func defineFilterFlag(flags *flag.FlagSet) *regexp.Regexp {
	filter := regexp.MustCompile("")
	flags.TextVar(filter, "run", filter, "only the rows whose table/name matches this `regexp`")
	return filter
}

func (m *measurement) run(c console, groups []measure.Group, notes func(*measure.Result) []string) error {
	if m.options.Duration <= 0 || m.count <= 0 {
		return usageError{fmt.Errorf("-time %v and -count %d must both be positive", m.options.Duration, m.count)}
	} else if m.count > 1 && m.format == report.JSON {
		return usageError{fmt.Errorf("-format json holds one run, so -count %d needs another format", m.count)}
	}
	var runs []*measure.Result
	if info := statFile(c.err); info != nil && info.Mode()&os.ModeCharDevice != 0 {
		m.options.Progress = func(done, total int) { fmt.Fprintf(c.err, "\rmeasuring %3d%%", (100*len(runs)+100*done/total)/m.count) }
	}
	for range m.count {
		r, err := measure.Run(groups, m.options)
		if m.options.Progress != nil {
			fmt.Fprintf(c.err, "\r%14s\r", "")
		}
		if errors.Is(err, measure.ErrNoMatch) {
			return usageError{fmt.Errorf("-run: %w %q", err, m.options.Filter)}
		} else if err != nil {
			return err
		}
		r.Notes, runs = append(notes(r), r.Notes...), append(runs, r)
	}
	if m.format == report.CSV { // CSV omits the notes
		for _, note := range runs[0].Notes {
			fmt.Fprintln(c.err, note)
		}
	}
	return m.format.Write(c.out, runs...)
}
