package report

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// baselineMark follows a baseline's speed-up, except in text, which must fit a terminal.
const baselineMark = " (baseline)"

// buildCells returns the header, and then each table's heading, which has one cell, and its rows.
// It omits empty columns. With singleRun, it adds bars and omits the machine's label.
func (r *Report) buildCells(singleRun bool, baselineMark string) [][]string {
	cells := [][]string{{"case"}}
	for _, c := range r.columns {
		names := []string{"cycles", "±", "ns", "speed-up", "time", "published"}
		if !singleRun && c.noCycles {
			names[1], names[2] = c.label+" ±", c.label+" ns"
		} else if !singleRun {
			names[0] = c.label + " cycles"
		}
		cells[0] = append(cells[0], names...)
	}
	nonEmpty := make([]bool, len(cells[0]))
	for _, t := range r.tables {
		cells = append(cells, []string{t.id + ": " + t.title})
		for _, name := range t.rowNames {
			line := []string{name}
			for _, c := range r.columns {
				row, ok := c.rows[rowKey{t.id, name}]
				spread, speedUp, bar := "", formatRatio(row.SpeedUp), ""
				if ok {
					spread = formatPercent(row.Spread)
				}
				if row.Baseline {
					speedUp += baselineMark
				}
				if singleRun {
					bar = formatBar(row.Nanoseconds / t.maxNanoseconds)
				}
				line = append(line, formatFigure(row.Cycles), spread, formatFigure(row.Nanoseconds), speedUp, bar, formatPublished(row.Published))
			}
			for i, cell := range line {
				nonEmpty[i] = nonEmpty[i] || cell != "" || i == 0
			}
			cells = append(cells, line)
		}
	}
	for i, line := range cells {
		column := -1
		cells[i] = slices.DeleteFunc(line, func(string) bool { column++; return !nonEmpty[column] })
	}
	return cells
}

// formatBar returns a bar of up to six characters, in steps of an eighth of a character.
func formatBar(fraction float64) string {
	eighths := int(math.Ceil(6 * 8 * fraction))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

func formatFigure(v float64) string {
	switch {
	case v == 0:
		return ""
	case v < 2:
		return fmt.Sprintf("%.2f", v)
	case v < 1000:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.0f", v)
}

func formatPercent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

func formatRatio(v float64) string {
	if v == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f×", v)
}

// formatPublished returns text such as "92890502", "67485526 (1.38×)" or "util-linux: about 0.25×".
func formatPublished(p measure.Published) string {
	figures := formatRatio(p.PublishedSpeedUp)
	if p.PublishedCycles != 0 {
		figures = strings.TrimSuffix(fmt.Sprintf("%d (%s)", p.PublishedCycles, figures), " ()")
	}
	return strings.TrimSpace(p.PublishedNote + " " + figures)
}

// leftAligned are the columns that hold text, not numbers.
var leftAligned = map[string]bool{"case": true, "time": true, "published": true}

func writeText(b *bytes.Buffer, r *measure.Result) {
	report := New([]*measure.Result{r}, nil)
	b.WriteString(strings.Join(append(describeEnvironment(r), report.collectNotes()...), "\n") + "\n")
	cells := report.buildCells(true, "")
	widths := make([]int, len(cells[0]))
	for _, line := range cells {
		for i := 0; i < len(line) && len(line) > 1; i++ {
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
		}
	}
	for _, line := range cells[1:] {
		if len(line) == 1 {
			b.WriteString("\n" + line[0] + "\n")
			line = append([]string{""}, cells[0][1:]...)
		}
		var text strings.Builder
		for i, cell := range line {
			if leftAligned[cells[0][i]] {
				fmt.Fprintf(&text, "%-*s  ", widths[i], cell)
			} else {
				fmt.Fprintf(&text, "%*s  ", widths[i], cell)
			}
		}
		b.WriteString(strings.TrimRight(text.String(), " ") + "\n")
	}
}

// replaceControls keeps a saved file's control characters from reaching a terminal or reordering a page's text.
func replaceControls(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, s)
}

var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "#", `\#`,
	"<", "&lt;", ">", "&gt;", "&", "&amp;")

func writeMarkdown(b *bytes.Buffer, r *measure.Result) {
	report := New([]*measure.Result{r}, nil)
	writeMarkdownTable(b, append(describeEnvironment(r), report.collectNotes()...), report.buildCells(true, baselineMark))
}

// FormatMarkdown returns the table, below a line for each machine and the notes.
func (r *Report) FormatMarkdown() []byte {
	var b bytes.Buffer
	writeMarkdownTable(&b, r.ListNotes(), r.buildCells(false, baselineMark))
	return b.Bytes()
}

func writeMarkdownTable(b *bytes.Buffer, notes []string, cells [][]string) {
	escape := func(s string) string { return markdownEscaper.Replace(replaceControls(s)) }
	for _, line := range notes {
		b.WriteString("- " + escape(line) + "\n")
	}
	b.WriteString("\n")
	for i, line := range cells {
		if len(line) == 1 {
			fmt.Fprintf(b, "| **%s** |%s\n", escape(line[0]), strings.Repeat("  |", len(cells[0])-1))
			continue
		}
		for _, cell := range line {
			b.WriteString("| " + escape(cell) + " ")
		}
		if b.WriteString("|\n"); i == 0 {
			for _, name := range line {
				b.WriteString(map[bool]string{true: "|---", false: "|--:"}[leftAligned[name]])
			}
			b.WriteString("|\n")
		}
	}
}
