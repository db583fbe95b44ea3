// Docfigures copies saved results into the manual's tables. docs/performance.sh runs it.
//
//	docfigures PAGE...                 prints a -run pattern for the rows that the pages cite
//	docfigures -results DIR PAGE...    rewrites the pages from the JSON files in DIR
//
// A table row cites results in a comment, such as <!-- tcp?-20us/netseq -->. That is a regular expression
// for "table/name", in which ? stands for 4 and then 6. Of several matches the last is used, which for
// back ends is the fastest. The columns "amd64 ns", "amd64 speed-up" and "386 speed-up" are rewritten.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/report"
)

var citationPattern = regexp.MustCompile(`(?m)^\|.*<!-- (.*) -->`)

func main() {
	directory := flag.String("results", "", "the `directory` with amd64.json, 386.json, peers.json and purego.json")
	flag.Parse()
	if err := run(*directory, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(directory string, paths []string) error {
	var pages, citations []string
	for _, path := range paths {
		page, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		pages = append(pages, string(page))
		for _, match := range citationPattern.FindAllStringSubmatch(string(page), -1) {
			citations = append(citations, strings.ReplaceAll(match[1], "?", "[46]"))
		}
	}
	if directory == "" {
		_, err := fmt.Printf("^(%s)$\n", strings.Join(citations, "|"))
		return err
	}
	results := resultSet{}
	for _, name := range []string{"amd64", "386", "peers", "purego"} {
		file, err := os.Open(filepath.Join(directory, name+".json"))
		if err != nil {
			return err
		}
		results[name], err = report.ReadResult(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	for i, path := range paths {
		page, err := results.rewritePage(pages[i])
		if err == nil {
			err = os.WriteFile(path, []byte(page), 0o666)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// A resultSet holds results by the base name of their file.
type resultSet map[string]*measure.Result

func (s resultSet) rewritePage(page string) (string, error) {
	var header []string
	lines := strings.Split(page, "\n")
	for i, line := range lines {
		if strings.HasSuffix(line, "<!-- machine -->") {
			_, machine, _ := strings.Cut(report.New([]*measure.Result{s["amd64"]}, nil).ListNotes()[0], ": ")
			lines[i] = "- " + machine + " <!-- machine -->"
		} else if i > 0 && strings.HasPrefix(line, "|-") {
			header = strings.Split(lines[i-1], "|")
		} else if match := citationPattern.FindStringSubmatch(line); match != nil {
			figures, err := s.formatFigures(match[1])
			cells := strings.Split(line, "|")
			if err == nil && len(cells) != len(header) {
				err = fmt.Errorf("the row has %d cells, and its header has %d", len(cells)-2, len(header)-2)
			}
			if err != nil {
				return "", fmt.Errorf("line %d: %w", i+1, err)
			}
			for column, name := range header {
				if figure, ok := figures[strings.TrimSpace(name)]; ok {
					cells[column] = " " + figure + " "
				}
			}
			lines[i] = strings.Join(cells, "|")
		}
	}
	return strings.Join(lines, "\n"), nil
}

// formatFigures returns the cells for citation, by column name. The peers' rows, and those cited with the prefix
// "purego-", are measured on amd64 only. The peers' rows get no time, since another row gives that of the same call.
func (s resultSet) formatFigures(citation string) (map[string]string, error) {
	times, speedUps := formatRows(s["amd64"], citation)
	_, speedUps386 := formatRows(s["386"], citation)
	if pattern, ok := strings.CutPrefix(citation, "purego-"); ok {
		times, speedUps = formatRows(s["purego"], pattern)
	} else if speedUps386 == "" {
		_, speedUps = formatRows(s["peers"], citation)
	}
	if speedUps == "" {
		return nil, fmt.Errorf("no measured row matches %q", citation)
	}
	return map[string]string{"amd64 ns": times, "amd64 speed-up": speedUps, "386 speed-up": speedUps386}, nil
}

// formatRows returns a figure for each IP version in citation, or empty strings if any row is missing.
func formatRows(result *measure.Result, citation string) (times, speedUps string) {
	for _, pattern := range slices.Compact([]string{strings.ReplaceAll(citation, "?", "4"), strings.ReplaceAll(citation, "?", "6")}) {
		filter, last := regexp.MustCompile("^"+pattern+"$"), measure.Row{}
		for _, t := range result.Tables {
			for _, row := range t.Rows {
				if measure.MatchRow(filter, t.ID, row.Name) {
					last = row
				}
			}
		}
		if last.Name == "" {
			return "", ""
		}
		times, speedUps = times+"/"+formatFigure(last.Nanoseconds), speedUps+"/"+formatFigure(last.SpeedUp)
	}
	return times[1:], speedUps[1:]
}

// formatFigure keeps at least two significant digits, and three just above 1, where they show a small difference.
func formatFigure(value float64) string {
	switch {
	case value < 1.095:
		return fmt.Sprintf("%.2f", value)
	case value < 9.95:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}
