package report

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// FormatLaTeX returns the table as a tabular that needs no packages, with the notes in its last rows.
// Machines are stacked, not side by side, so that the width is \linewidth however many there are.
func (r *Report) FormatLaTeX() []byte {
	var b bytes.Buffer
	writeParagraph := func(style, text string) {
		fmt.Fprintf(&b, "\\multicolumn{6}{@{}p{\\linewidth}@{}}{\\raggedright%s %s} \\\\\n", style, escapeLaTeX(text))
	}
	b.WriteString(`{\scriptsize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.2}\noindent
\begin{tabular}{@{}p{\dimexpr\linewidth-22.5em\relax}rrrrl@{}}
\hline
case & cycles & $\pm$ & ns & speed-up & published \\
`)
	for _, c := range r.columns {
		b.WriteString("\\hline\n")
		var previous *table
		for t, row := range r.iterateRows(c) {
			if t != previous {
				previous = t
				writeParagraph(`\bfseries`, c.label+", "+t.id+": "+t.title)
			}
			name := row.Name
			if row.Baseline {
				name += baselineMark
			}
			b.WriteString(`\raggedright ` + strings.ReplaceAll(escapeLaTeX(name), `\_`, `\_\allowbreak{}`))
			for _, cell := range []string{formatFigure(row.Cycles), formatPercent(row.Spread), formatFigure(row.Nanoseconds), formatRatio(row.SpeedUp), formatPublished(row.Published)} {
				b.WriteString(" & " + escapeLaTeX(cell))
			}
			b.WriteString(" \\\\\n")
		}
	}
	b.WriteString("\\hline\n")
	for _, note := range r.ListNotes() {
		writeParagraph("", note)
	}
	b.WriteString("\\end{tabular}}\n")
	return b.Bytes()
}

var latexCommands = map[rune]string{
	'#': `\#`, '$': `\$`, '%': `\%`, '&': `\&`, '_': `\_`, '{': `\{`, '}': `\}`,
	'\\': `\textbackslash{}`, '^': `\textasciicircum{}`, '~': `\textasciitilde{}`, '<': `\textless{}`, '>': `\textgreater{}`,
	'|': `\textbar{}`, '`': `\textasciigrave{}`, '"': `\texttt{\char34}`, '×': `$\times$`, '±': `$\pm$`, 'µ': `$\mu$`,
}

// escapeLaTeX makes text print as itself. A character that pdfLaTeX's default fonts
// may lack would stop the compilation, so it prints as its code point, such as [U+4E2D].
func escapeLaTeX(text string) string {
	var b strings.Builder
	var previous rune
	for _, c := range replaceControls(text) {
		if c == previous && strings.ContainsRune("-',", c) {
			b.WriteString("{}") // prevents a ligature
		}
		previous = c
		if command := latexCommands[c]; command != "" || c <= unicode.MaxASCII || 'À' <= c && c <= 'ÿ' && !strings.ContainsRune("ÐðÞþ", c) {
			b.WriteString(cmp.Or(command, string(c)))
		} else {
			fmt.Fprintf(&b, "[%U]", c)
		}
	}
	return b.String()
}
