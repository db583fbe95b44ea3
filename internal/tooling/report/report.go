// Package report saves and reads the results of package measure, and formats them as tables and a chart.
package report

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// A Report aligns the rows of several results, with one column for each machine.
type Report struct {
	columns []*column
	tables  []*table
}

type rowKey struct{ tableID, name string }

type column struct {
	machine       measure.Machine
	environment   []string // from describeEnvironment
	notes         []string // the run metadata and the notes of its results
	label         string
	rows          map[rowKey]measure.Row
	baselineNames map[rowKey]string
	noCycles      bool
}

type table struct {
	id, title      string
	rowNames       []string
	maxNanoseconds float64
}

// New selects the rows that match filter, as in [measure.MatchRow], and their baselines. It returns nil
// if no row matches. Results from the same machine and build share a column unless they repeat a row.
func New(results []*measure.Result, filter *regexp.Regexp) *Report {
	r, tables, seen := new(Report), map[string]*table{}, map[rowKey]bool{}
	for _, result := range results {
		c := &column{machine: result.Machine, environment: describeEnvironment(result), label: result.Machine.Arch,
			rows: map[rowKey]measure.Row{}, baselineNames: map[rowKey]string{}}
		for _, source := range result.Tables {
			var baselineName string
			for _, row := range filterRows(source, filter) {
				if row.Baseline {
					baselineName = row.Name
				}
				if tables[source.ID] == nil {
					tables[source.ID] = &table{id: source.ID, title: source.Title}
					r.tables = append(r.tables, tables[source.ID])
				}
				key, t := rowKey{source.ID, row.Name}, tables[source.ID]
				if !seen[key] {
					seen[key], t.rowNames = true, append(t.rowNames, row.Name)
				}
				c.rows[key], c.baselineNames[key] = row, baselineName
				c.noCycles, t.maxNanoseconds = c.noCycles || row.Cycles == 0, max(t.maxNanoseconds, row.Nanoseconds)
			}
		}
		if len(c.rows) > 0 {
			c.notes = slices.Concat(describeRun(result, maps.Values(c.rows)), result.Notes)
			r.addColumn(c)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	return r
}

// filterRows returns the rows of t that match filter, each group of them after its baseline.
func filterRows(t measure.Table, filter *regexp.Regexp) (rows []measure.Row) {
	var pendingBaseline []measure.Row
	for _, row := range t.Rows {
		if row.Baseline {
			pendingBaseline = nil
		}
		if measure.MatchRow(filter, t.ID, row.Name) {
			rows, pendingBaseline = append(append(rows, pendingBaseline...), row), nil
		} else if row.Baseline {
			pendingBaseline = []measure.Row{row}
		}
	}
	return rows
}

func (r *Report) addColumn(c *column) {
	for _, existing := range r.columns {
		isDuplicate := func(key rowKey) bool { _, ok := existing.rows[key]; return ok }
		if slices.Equal(existing.environment, c.environment) && !slices.ContainsFunc(slices.Collect(maps.Keys(c.rows)), isDuplicate) {
			maps.Copy(existing.rows, c.rows)
			maps.Copy(existing.baselineNames, c.baselineNames)
			existing.noCycles, existing.notes = existing.noCycles || c.noCycles, append(existing.notes, c.notes...)
			return
		}
	}
	if c.machine.Backend == "portable" {
		c.label += " portable"
	}
	if slices.ContainsFunc(r.columns, func(existing *column) bool { return existing.label == c.label }) {
		c.label = fmt.Sprintf("%s (%d)", c.label, len(r.columns)+1)
	}
	r.columns = append(r.columns, c)
}

// iterateRows yields the rows that c has, in the order of the tables.
func (r *Report) iterateRows(c *column) iter.Seq2[*table, measure.Row] {
	return func(yield func(*table, measure.Row) bool) {
		for _, t := range r.tables {
			for _, name := range t.rowNames {
				if row, ok := c.rows[rowKey{t.id, name}]; ok && !yield(t, row) {
					return
				}
			}
		}
	}
}

// describeEnvironment returns one line each for the hardware, the software and, if it is recorded, the build.
func describeEnvironment(r *measure.Result) []string {
	m, b := r.Machine, r.Build
	lines := []string{strings.TrimSuffix(m.Processor+" ("+strings.Join(m.Features, " ")+")", " ()"),
		fmt.Sprintf("%s %s/%s, back end %s, clock from the %s", m.Go, m.OS, m.Arch, m.Backend, m.Clock)}
	if b != (measure.Build{}) {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("netseq %s, build tags: %s, %s", b.Netseq, cmp.Or(b.Tags, "none"), b.Level), ", "))
	}
	return lines
}

// describeRun returns a line with the date and the round counts of rows, or no line if r has no date.
func describeRun(r *measure.Result, rows iter.Seq[measure.Row]) []string {
	if r.Date.IsZero() {
		return nil
	}
	minRounds, maxRounds := math.MaxInt, 0
	for row := range rows {
		minRounds, maxRounds = min(minRounds, row.Rounds), max(maxRounds, row.Rounds)
	}
	line := fmt.Sprintf("Measured on %s, in %d", r.Date.Format(time.DateOnly), minRounds)
	if maxRounds > minRounds {
		line += fmt.Sprint(" to ", maxRounds)
	}
	if line += " rounds"; r.CounterHz > 0 {
		line += fmt.Sprintf(", with the TSC at %.2f GHz", r.CounterHz/1e9)
	}
	return []string{line + "."}
}

// describeMachines returns one line for each column, which starts with the column's label.
func (r *Report) describeMachines() (lines []string) {
	for _, c := range r.columns {
		lines = append(lines, c.label+": "+strings.Join(c.environment, ", "))
	}
	return lines
}

// ListNotes returns a line for each machine, and then the notes, without control characters.
func (r *Report) ListNotes() []string {
	lines := append(r.describeMachines(), r.collectNotes()...)
	for i, line := range lines {
		lines[i] = replaceControls(line)
	}
	return lines
}

// collectNotes returns the notes that explain the figures. Those that apply to only some columns come last, and name them.
func (r *Report) collectNotes() []string {
	notes := []string{"Cycles are reference cycles of the time-stamp counter, per call or batch item.",
		"Figures are medians of interleaved rounds, and ± is half the interquartile range.",
		"A speed-up is over the baseline, which is the nearest 1.00× row above."}
	if !slices.ContainsFunc(r.columns, func(c *column) bool { return !c.noCycles }) {
		notes[0] = "There is no cycle counter here, so figures are nanoseconds, per call or batch item."
	}
	var uniqueNotes, columnNotes []string
	labels := map[string][]string{}
	for _, c := range r.columns {
		for _, note := range c.notes {
			if labels[note] == nil {
				uniqueNotes = append(uniqueNotes, note)
			}
			labels[note] = slices.Compact(append(labels[note], c.label))
		}
	}
	for _, note := range uniqueNotes {
		if len(labels[note]) == len(r.columns) {
			notes = append(notes, note)
		} else {
			columnNotes = append(columnNotes, "For "+strings.Join(labels[note], " and ")+": "+note)
		}
	}
	return append(notes, columnNotes...)
}
