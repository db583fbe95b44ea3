package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/report"
)

var tableFormats = map[string]struct {
	formatTable func(*report.Report) []byte
	omitsNotes  bool
}{
	"markdown": {(*report.Report).FormatMarkdown, false}, "csv": {(*report.Report).FormatCSV, true}, "latex": {(*report.Report).FormatLaTeX, false},
}

var reportCommand = command{
	name: "report", arguments: "[flags] RESULTS.json...", summary: "combine saved results into one table and chart",
	help: `Prints results saved with -format json as one table in Markdown, CSV or LaTeX,
and can plot the same rows as a bar chart. All keep the spreads and baselines.
With CSV, the notes go to standard error. A file may have up to 8 MiB.

  netseq bench -format json > amd64.json
  netseq report -run '^tcp[46]/' -svg chart.svg amd64.json 386.json
  netseq report -format latex amd64.json > table.tex
`,
	define: func(flags *flag.FlagSet) func(console, []string) error {
		filter := defineFilterFlag(flags)
		format := tableFormats["markdown"]
		defineChoiceFlag(flags, "format", "the table's `format`, markdown by default", &format, tableFormats)
		chart := flags.String("svg", "", "also write the chart to this `file`; /dev/stdout gets it in place of the table")
		return func(c console, args []string) error {
			if len(args) == 0 {
				return newUsageError("report takes one or more files of results")
			}
			results := make([]*measure.Result, len(args))
			for i, name := range args {
				if err := c.readInput(name, func(r io.Reader) (err error) { results[i], err = report.ReadResult(r); return err }); err != nil {
					return err
				}
			}
			combined := report.New(results, filter)
			if combined == nil {
				return usageError{fmt.Errorf("-run: %w %q", measure.ErrNoMatch, filter)}
			}
			output := format.formatTable(combined)
			if format.omitsNotes {
				fmt.Fprintln(c.err, strings.Join(combined.ListNotes(), "\n"))
			}
			if existing, _ := os.Stat(*chart); os.SameFile(existing, statFile(c.out)) {
				output = combined.FormatSVG()
			} else if existing != nil && existing.Mode().IsRegular() && existing.Size() > 0 && !isChart(*chart) {
				// If the chart's name is omitted, -svg takes the first file of results.
				return fmt.Errorf("-svg: %s exists and is not a chart that report wrote, so it was not overwritten", *chart)
			} else if *chart != "" {
				if err := os.WriteFile(*chart, combined.FormatSVG(), 0o666); err != nil {
					return err
				}
			}
			_, err := c.out.Write(output)
			return err
		}
	},
}

func isChart(path string) bool {
	f, _ := os.Open(path) // a nil file fails to read
	defer f.Close()
	return report.IsChart(f)
}
