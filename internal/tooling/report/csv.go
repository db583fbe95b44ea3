package report

import (
	"bytes"
	"encoding/csv"
	"strconv"
	"strings"
)

// FormatCSV returns one record for each row of each machine, with the name of its baseline. It omits the notes.
func (r *Report) FormatCSV() []byte { return r.formatCSV(true) }

func (r *Report) formatCSV(withBaseline bool) []byte {
	var b bytes.Buffer
	w := csv.NewWriter(&b) // writes to a bytes.Buffer can't fail
	writeRecord := func(record ...string) {
		if !withBaseline {
			record = record[:len(record)-1]
		}
		w.Write(record)
	}
	writeRecord("arch", "backend", "table", "name", "cycles", "ns", "spread", "speed_up", "published_cycles", "published_speed_up", "run", "baseline")
	for i, c := range r.columns {
		for t, row := range r.iterateRows(c) {
			format := func(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }
			var cycles, publishedCycles string
			if row.Cycles != 0 {
				cycles = format(row.Cycles)
			}
			if row.PublishedCycles != 0 {
				publishedCycles = strconv.FormatInt(row.PublishedCycles, 10)
			}
			writeRecord(escapeCSV(c.machine.Arch), escapeCSV(c.machine.Backend), escapeCSV(t.id), escapeCSV(row.Name),
				cycles, format(row.Nanoseconds), format(row.Spread), format(row.SpeedUp), publishedCycles,
				strings.TrimSuffix(formatRatio(row.PublishedSpeedUp), "×"), strconv.Itoa(i+1), escapeCSV(c.baselineNames[rowKey{t.id, row.Name}]))
		}
	}
	w.Flush()
	return b.Bytes()
}

// escapeCSV puts an apostrophe before text that a spreadsheet would evaluate as a formula.
func escapeCSV(text string) string {
	if text = replaceControls(text); strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
