package report

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// The chart has its own background, so it is legible on any page. The bars' colours
// suit the light and dark schemes, and readers with red-green colour blindness.
const chartStyle = `<style>
rect.page { fill: #ffffff } text { fill: #1f2328; font: 13px sans-serif } .title { font-weight: bold } .note { font-size: 12px }
line { stroke: #1f2328; stroke-width: 1.5 } path { stroke: #8b949e; fill: none }
@media (prefers-color-scheme: dark) { rect.page { fill: #0d1117 } text { fill: #e6edf3 } line { stroke: #e6edf3 } }
</style>`

var barColours = []string{"#3987e5", "#e0802b", "#1baf9a", "#b579d2", "#8b949e"}

// The chart's dimensions, in pixels.
const margin, lineHeight, barHeight, plotWidth, tickLength, charWidth = 16, 22, 15, 380, 5, 7.4

// chartPrefix matches the start of every release's chart. New charts must match too, so that [IsChart] recognises them.
var chartPrefix = regexp.MustCompile(`^<svg xmlns="http://www.w3.org/2000/svg" [^<>]*>\s*` +
	`<title>Time per item in [a-z ]+, shorter is better, and speed-up over the baseline</title>`)

// IsChart reports whether file holds a chart that some release of [Report.FormatSVG] wrote, and nothing else.
func IsChart(file io.Reader) bool {
	const maxSize = 128 << 20 // larger than the chart of the largest results
	data, err := io.ReadAll(io.LimitReader(file, maxSize))
	_, after, closed := bytes.Cut(data, []byte("</svg>"))
	return err == nil && chartPrefix.Match(data) && closed && len(bytes.TrimSpace(after)) == 0
}

// FormatSVG returns a bar chart of the table, with all bars on one axis, followed by the notes.
func (r *Report) FormatSVG() []byte {
	unit, value := "reference cycles", func(row measure.Row) float64 { return row.Cycles }
	if slices.ContainsFunc(r.columns, func(c *column) bool { return c.noCycles }) {
		unit, value = "nanoseconds", func(row measure.Row) float64 { return row.Nanoseconds }
	}
	maxValue, nameWidth := 0.0, 0.0
	for _, c := range r.columns {
		for key, row := range c.rows {
			maxValue, nameWidth = max(maxValue, value(row)), max(nameWidth, estimateTextWidth(key.name))
		}
	}

	tickStep := chooseTickStep(maxValue)
	tickCount := math.Ceil(maxValue / tickStep)

	var body bytes.Buffer
	left, y := margin+nameWidth+margin, float64(margin)
	width := left + plotWidth + 2*margin
	writeText := func(x float64, attributes, s string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%.0f\"%s>%s</text>\n", x, y+12, attributes, html.EscapeString(replaceControls(s)))
	}
	writeBar := func(x, length float64, column int) {
		fmt.Fprintf(&body, "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n",
			x, y+1, length, barHeight-2, barColours[column%len(barColours)])
	}

	caption := "Time per item in " + unit + ", shorter is better, and speed-up over the baseline"
	writeText(margin, "", caption)
	y += lineHeight
	for i, c := range r.columns {
		label := c.label + ", " + c.machine.Processor
		writeBar(margin, barHeight, i)
		writeText(margin+barHeight+6, "", label)
		y, width = y+barHeight+2, max(width, estimateTextWidth(label)+3*margin)
	}
	for _, t := range r.tables {
		y += lineHeight / 2
		writeText(margin, ` class="title"`, t.title)
		y, width = y+lineHeight, max(width, 1.1*estimateTextWidth(t.title)+2*margin)
		for _, name := range t.rowNames {
			writeText(left-8, ` text-anchor="end"`, name)
			for i, c := range r.columns {
				if row, ok := c.rows[rowKey{t.id, name}]; ok {
					length := max(value(row)/tickStep/tickCount*plotWidth, 1)
					whisker := min(row.Spread, 1) * length
					label := fmt.Sprintf("%s ±%s (%s)", formatFigure(value(row)), formatPercent(row.Spread), formatSpeedUps(row))
					writeBar(left, length, i)
					fmt.Fprintf(&body, "<line x1=\"%.1f\" x2=\"%.1f\" y1=\"%.1f\" y2=\"%.1[3]f\"/>\n", left+length-whisker, left+length+whisker, y+barHeight/2.0)
					writeText(left+length+whisker+6, "", label)
					y, width = y+barHeight, max(width, left+length+whisker+estimateTextWidth(label)+margin)
				}
			}
			y += 6
		}
	}
	fmt.Fprintf(&body, "<path d=\"M%.0f %.0fh%d\"/>\n", left, y, plotWidth)
	y += tickLength
	for i := 0.0; i <= tickCount; i++ {
		x := left + plotWidth*i/tickCount
		fmt.Fprintf(&body, "<path d=\"M%.0f %.0fv-%d\"/>\n", x, y, tickLength)
		writeText(x, ` text-anchor="middle"`, fmt.Sprintf("%.6g", i*tickStep))
	}
	y += lineHeight
	writeText(left+plotWidth/2, ` text-anchor="middle"`, "Time per call or batch item ("+unit+")")
	y += 1.5 * lineHeight
	for _, note := range append(r.collectNotes(), r.describeMachines()...) {
		x := float64(margin)
		for _, line := range wrapText(note, width-4*margin) {
			writeText(x, ` class="note"`, line)
			x, y = 2*margin, y+barHeight+1
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" role="img">
<title>%s</title>
%s
<rect class="page" width="100%%" height="100%%" rx="6"/>
%s</svg>
`, width, y+margin, caption, chartStyle, &body)
}

// chooseTickStep returns the smallest step of 1, 2 or 5 times a power of ten for which maxTicks steps reach maxValue.
func chooseTickStep(maxValue float64) float64 {
	const maxTicks = 6
	minStep := max(maxValue/maxTicks, 1e-9) // the floor keeps a saved file's tiny values from underflowing
	power := math.Pow(10, math.Floor(math.Log10(minStep)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= minStep {
			return factor * power
		}
	}
	return 10 * power
}

// formatSpeedUps returns r's measured speed-up, and its published one if it has one.
func formatSpeedUps(r measure.Row) string {
	label := formatRatio(r.SpeedUp)
	if r.Baseline {
		label += ", the baseline"
	}
	if r.PublishedSpeedUp != 0 {
		label += "; published: " + formatRatio(r.PublishedSpeedUp)
	}
	return label
}

// wrapText breaks s between words, into lines that fit width.
func wrapText(s string, width float64) (lines []string) {
	for word := range strings.FieldsSeq(s) {
		if last := len(lines) - 1; last >= 0 && estimateTextWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func estimateTextWidth(s string) float64 { return charWidth * float64(utf8.RuneCountInString(s)) }
