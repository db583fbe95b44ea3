package report

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/tooling/measure"
)

func TestJSONRoundTrip(t *testing.T) {
	r, err := measure.Run([]measure.Group{{ID: "a", Cases: []measure.Case{measure.NewCase("sleep", func(int) { time.Sleep(time.Millisecond) })}}}, measure.Options{})
	require.NoError(t, err)
	decoded, err := ReadResult(strings.NewReader(formatRuns(t, JSON, r)))
	require.NoError(t, err)
	assert.Equal(t, r, decoded)
}

// readSavedResult reads a file that a release wrote, which every release must read whole.
func readSavedResult(t testing.TB, name string) ([]byte, *measure.Result) {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	r, err := ReadResult(bytes.NewReader(data))
	require.NoError(t, err)
	return data, r
}

func formatRuns(t *testing.T, f Format, runs ...*measure.Result) string {
	var b strings.Builder
	require.NoError(t, f.Write(&b, runs...))
	return b.String()
}

// encodeFormat1 encodes r in format 1, which reveals anything that the migration lost.
func encodeFormat1(t *testing.T, r *measure.Result) string {
	text := regexp.MustCompile(`,\s*"(baseline|published_\w+)": [^,\n]+`).ReplaceAllString(formatRuns(t, JSON, r), "")
	for _, table := range r.Tables {
		for _, row := range table.Rows {
			if published := formatPublished(row.Published); published != "" {
				name := fmt.Sprintf(`"name": %q,`, row.Name)
				text = strings.Replace(text, name, fmt.Sprintf(`%s "published": %q,`, name, published), 1)
			}
		}
	}
	return strings.Replace(text, `"netseq_results": 2`, `"netseq_results": 1`, 1)
}

func TestSavedResultsReadWithoutLoss(t *testing.T) {
	for name, baselines := range map[string]int{"results-v1.json": 1, "results-v1-zen3.json": 3, "results-v1-zen5.json": 3, "results-v2.json": 1} {
		data, r := readSavedResult(t, name)
		if strings.Contains(name, "v1") {
			assert.JSONEq(t, string(data), encodeFormat1(t, r))
		} else {
			assert.JSONEq(t, string(data), formatRuns(t, JSON, r))
		}
		assert.Equal(t, measure.Published{PublishedCycles: 67485526, PublishedSpeedUp: 1.38}, r.Tables[0].Rows[1].Published)
		windows, err := ReadResult(strings.NewReader("\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n")))
		require.NoError(t, err)
		assert.Equal(t, r, windows)

		report := New([]*measure.Result{r}, nil)
		table, chart := string(report.FormatMarkdown()), string(report.FormatSVG())
		assert.Contains(t, table, "| 67485526 (1.38×) |")
		assert.Contains(t, table, "January 2017")
		assert.Equal(t, baselines, strings.Count(table, "| 1.00× (baseline) |"), name)
		assert.Contains(t, chart, "×; published: 1.38×)<")
		assert.Equal(t, strings.Count(string(data), `"name"`), strings.Count(chart, "<line "), "a bar for each row")
	}
}

func TestFormat1sPublishedTextBecomesNumbers(t *testing.T) {
	for text, expected := range map[string]measure.Published{
		"":                        {},
		"103227892":               {PublishedCycles: 103227892},
		"86015473 (1.10×)":        {PublishedCycles: 86015473, PublishedSpeedUp: 1.1},
		"util-linux: about 0.10×": {PublishedSpeedUp: 0.1, PublishedNote: "util-linux: about"},
		"util-linux: about 1×":    {PublishedSpeedUp: 1, PublishedNote: "util-linux: about"},
		"12 on my laptop":         {PublishedNote: "12 on my laptop"},
	} {
		assert.Equal(t, expected, parsePublished(text), text)
	}
}

func TestInvalidResults(t *testing.T) {
	for text, expected := range map[string]string{
		`tcp4: text`:                                           "not UTF-8 JSON",
		`{"tables":[]}`:                                        "no \"netseq_results\" version",
		`{"netseq_results":3,"tables":7}`:                      "format version 3",
		`{"netseq_results":1,"tables":7}`:                      "corrupt",
		`{"netseq_results":1}`:                                 "no tables",
		`{"netseq_results":1,"tables":[{}]}`:                   "no rows",
		`{"netseq_results":1,"tables":[{"rows":[{"ns":-1}]}]}`: "invalid measurement: ns = -1",
	} {
		_, err := ReadResult(strings.NewReader(text))
		assert.ErrorContains(t, err, expected)
	}
}

func newResult() *measure.Result {
	return &measure.Result{Version: measure.FormatVersion, Machine: measure.Machine{Processor: "P", OS: "linux", Arch: "amd64"}, Tables: []measure.Table{{ID: "t", Title: "Title", Rows: []measure.Row{
		{Name: "slow", Cycles: 200, Nanoseconds: 100, Spread: 0.01, SpeedUp: 1, Baseline: true, Rounds: 7, PublishedCycles: 9},
		{Name: "fast", Cycles: 50, Nanoseconds: 25, Spread: 0.02, SpeedUp: 4, TargetSpeedUp: 3, Rounds: 7, PublishedCycles: 6, PublishedSpeedUp: 1.5},
	}}}}
}

func newResultWithoutTSC() *measure.Result {
	r := newResult()
	r.Machine.Arch, r.Tables[0].Rows[0].Cycles, r.Tables[0].Rows[1].Cycles = "arm64", 0, 0
	return r
}

func TestFormats(t *testing.T) {
	r := newResult()
	assert.Contains(t, formatRuns(t, Text, r), "reference cycles")
	assert.Contains(t, formatRuns(t, Text, r), `
t: Title
      cycles   ±     ns  speed-up  time    published
slow   200.0  1%  100.0     1.00×  ██████  9
fast    50.0  2%   25.0     4.00×  █▌      6 (1.50×)
`)
	assert.Contains(t, formatRuns(t, "markdown", r), `
| case | cycles | ± | ns | speed-up | time | published |
|---|--:|--:|--:|--:|---|---|
| **t: Title** |  |  |  |  |  |  |
| slow | 200.0 | 1% | 100.0 | 1.00× (baseline) | ██████ | 9 |
`)
	assert.Contains(t, formatRuns(t, "go", r), "\nBenchmarkNetseq/t/impl=fast\t1\t25.000 ns/op\t50.000 cycles/op\n")
	second := newResultWithoutTSC()
	second.Tables[0].Rows[0].Spread, second.Tables[0].Rows[0].Published = 0, measure.Published{}
	second.Tables[0].Rows[1].Published = parsePublished("util-linux: about 0.25×")
	assert.Equal(t, `arch,backend,table,name,cycles,ns,spread,speed_up,published_cycles,published_speed_up,run
amd64,,t,slow,200.000,100.000,0.010,1.000,9,,1
amd64,,t,fast,50.000,25.000,0.020,4.000,6,1.50,1
arm64,,t,slow,,100.000,0.000,1.000,,,2
arm64,,t,fast,,25.000,0.020,4.000,,0.25,2
`, formatRuns(t, CSV, r, second))

	text := formatRuns(t, Text, newResultWithoutTSC())
	assert.Contains(t, text, "no cycle counter")
	assert.NotContains(t, text, "cycles")
}

func TestBenchmarkNamesDifferOnlyInTheImplementation(t *testing.T) {
	for row, expected := range map[string]string{
		"secure_tcp_sequence_number_md5":           "t/secure_tcp_sequence_number/impl=md5",
		"secure_tcp_sequence_number_siphash_tuned": "t/secure_tcp_sequence_number/impl=siphash_tuned",
		"16B/in_process":                           "t/16B/impl=in_process",
	} {
		assert.Equal(t, expected, FormatBenchmarkName("t", row))
	}
}

func TestReportColumns(t *testing.T) {
	peers := newResult()
	peers.Tables[0].ID = "peers"
	report := New([]*measure.Result{newResult(), newResultWithoutTSC(), peers, newResult()}, regexp.MustCompile("/fast"))
	table := string(report.FormatMarkdown())
	assert.Contains(t, table, "| case | amd64 cycles | ± | ns | speed-up | published | arm64 ± | arm64 ns | speed-up | published | amd64 (3) cycles |")
	assert.Contains(t, table, "| fast | 50.0 | 2% | 25.0 | 4.00× | 6 (1.50×) | 2% | 25.0 | 4.00× | 6 (1.50×) | 50.0 |")
	assert.Contains(t, table, "| fast | 50.0 | 2% | 25.0 | 4.00× | 6 (1.50×) |  |")
	assert.Contains(t, string(report.FormatSVG()), "nanoseconds")
}

func TestAFilterKeepsEachRowsBaseline(t *testing.T) {
	_, r := readSavedResult(t, "results-v1-zen5.json")
	for pattern, expected := range map[string][]string{
		"fixed/Sum2u32":     {"dchest_for_Sum2u32", "Sum2u32"},
		"fixed/Sum":         {"dchest_for_Sum1u32", "Sum1u32", "dchest_for_Sum2u32", "Sum2u32"},
		"_for_Sum1|/Sum2":   {"dchest_for_Sum1u32", "dchest_for_Sum2u32", "Sum2u32"},
		"tcp4/.*_siphash.*": {"secure_tcp_sequence_number_md5", "secure_tcp_sequence_number_siphash", "secure_tcp_sequence_number_siphash_tuned"},
	} {
		assert.Equal(t, expected, New([]*measure.Result{r}, regexp.MustCompile(pattern)).tables[0].rowNames, pattern)
	}
}

func TestTableAndChartIncludeTheNotes(t *testing.T) {
	first, second := newResult(), newResultWithoutTSC()
	first.Notes, second.Notes = []string{"Both say this.", "One says this."}, []string{"Both say this."}
	first.Date, first.CounterHz, first.Build = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), 2.5e9, measure.Build{Netseq: "v1.2.3", Tags: "purego", Level: "GOAMD64=v3"}
	report := New([]*measure.Result{first, second}, regexp.MustCompile("fast"))
	table, chart := string(report.FormatMarkdown()), string(report.FormatSVG())
	chartText := strings.Join(strings.Fields(regexp.MustCompile("<[^>]*>").ReplaceAllString(chart, " ")), " ")
	for _, expected := range []string{
		"Both say this.", "For amd64: One says this.", "half the interquartile range", "netseq v1.2.3, build tags: purego, GOAMD64=v3",
		"For amd64: Measured on 2027-01-02, in 7 rounds, with the TSC at 2.50 GHz.",
	} {
		assert.Equal(t, 1, strings.Count(table, expected), expected)
		assert.Equal(t, 1, strings.Count(chartText, expected), expected)
	}
	assert.Contains(t, table, "| slow | 200.0 | 1% | 100.0 | 1.00× (baseline) | 9 |")
	assert.Contains(t, chart, ">100.0 ±1% (1.00×, the baseline)<")
	assert.Contains(t, chart, ">25.0 ±2% (4.00×; published: 1.50×)<")
}

// countElements parses an SVG, and counts its elements by name.
func countElements(t *testing.T, svg []byte) map[string]int {
	count, d := map[string]int{}, xml.NewDecoder(bytes.NewReader(svg))
	for {
		token, err := d.Token()
		if err == io.EOF {
			return count
		}
		require.NoError(t, err)
		if e, ok := token.(xml.StartElement); ok {
			count[e.Name.Local]++
		}
	}
}

var chartElements = []string{"line", "path", "rect", "style", "svg", "text", "title"}

func TestUserTextIsEscaped(t *testing.T) {
	const text = "<script>a|b</script> [x](y) &\n\x1b[2J\x00\x7f\u009b\u202e\uffff"
	r := newResult()
	r.Machine.Processor, r.Machine.Arch, r.Tables[0].Title, r.Tables[0].Rows[0].Name = text, text, text, text
	r.Notes, r.Build, r.Tables[0].Rows[0].PublishedNote = []string{text}, measure.Build{Netseq: text, Tags: text, Level: text}, text
	report := New([]*measure.Result{r}, nil)
	assert.Equal(t, chartElements, slices.Sorted(maps.Keys(countElements(t, report.FormatSVG()))))
	assert.NotRegexp(t, `<|a\|b|[^\\]\[`, string(report.FormatMarkdown()))
	assert.NotRegexp(t, `[^\n\PC]`, string(report.FormatMarkdown())+string(report.FormatSVG())+string(report.FormatCSV())+string(report.FormatLaTeX())+strings.Join(report.ListNotes(), ""), "control characters")
}

func TestCSVNamesEachRowsBaseline(t *testing.T) {
	_, r := readSavedResult(t, "results-v1-zen5.json")
	assert.Regexp(t, `^arch,backend,table,name,cycles,ns,spread,speed_up,published_cycles,published_speed_up,run,baseline
amd64,avx512,fixed,dchest_for_Sum1u32,.*,1.000,,,1,dchest_for_Sum1u32
amd64,avx512,fixed,Sum1u32,.*,1,dchest_for_Sum1u32
amd64,avx512,fixed,dchest_for_Sum2u32,.*,1,dchest_for_Sum2u32
amd64,avx512,fixed,Sum2u32,.*,1,dchest_for_Sum2u32
arm64,,t,slow,,100.000,0.010,1.000,9,,2,slow
arm64,,t,fast,,25.000,0.020,4.000,6,1.50,2,slow
$`, string(New([]*measure.Result{r, newResultWithoutTSC()}, regexp.MustCompile("fixed/Sum|t/fast")).FormatCSV()))
}

func TestCSVHasNoFormulas(t *testing.T) {
	for text, expected := range map[string]string{"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", "\t=x": "' =x", `a=",b`: `a=",b`} {
		r := newResult()
		r.Machine.Arch, r.Machine.Backend, r.Tables[0].ID, r.Tables[0].Rows[0].Name = text, text, text, text
		records, err := csv.NewReader(bytes.NewReader(New([]*measure.Result{r}, nil).FormatCSV())).ReadAll()
		require.NoError(t, err)
		assert.Equal(t, slices.Repeat([]string{expected}, 5), append(records[1][:4:4], records[1][11]))
	}
}

func TestLaTeX(t *testing.T) {
	r := newResult()
	r.Notes = []string{"A note."}
	latex := string(New([]*measure.Result{r, newResultWithoutTSC()}, nil).FormatLaTeX())
	for _, expected := range []string{
		`\bfseries amd64, t: Title} \\
\raggedright slow (baseline) & 200.0 & 1\% & 100.0 & 1.00$\times$ & 9 \\
\raggedright fast & 50.0 & 2\% & 25.0 & 4.00$\times$ & 6 (1.50$\times$) \\
\hline`, `\bfseries arm64, t: Title}`, `fast &  & 2\% & 25.0`, "For amd64: A note.}", `$\pm$ is half the interquartile range`, "amd64: P, ",
	} {
		assert.Contains(t, latex, expected)
	}
}

func TestLaTeXEscapesUserText(t *testing.T) {
	const text = "\\input{x}#$%&_^^5c~<>|`\"---''é中þ\n"
	const escaped = `\textbackslash{}input\{x\}\#\$\%\&\_\textasciicircum{}\textasciicircum{}5c\textasciitilde{}\textless{}\textgreater{}` +
		`\textbar{}\textasciigrave{}\texttt{\char34}-{}-{}-'{}'é[U+4E2D][U+00FE] `
	assert.Equal(t, escaped, escapeLaTeX(text))

	r := newResult()
	r.Machine.Processor, r.Machine.Arch, r.Tables[0].ID, r.Tables[0].Title, r.Tables[0].Rows[0].Name = text, text, text, text, text
	r.Notes, r.Build.Tags, r.Tables[0].Rows[0].PublishedNote = []string{text}, text, text
	latex := string(New([]*measure.Result{r}, nil).FormatLaTeX())
	assert.NotContains(t, latex, `\input`)
	assert.Equal(t, 10, strings.Count(latex, `\textbackslash{}input`))
}

func TestChartAxisMatchesTheBars(t *testing.T) {
	r := newResult()
	r.Tables[0].Rows[0].Cycles = 230
	chart := string(New([]*measure.Result{r}, nil).FormatSVG())
	var labels []string
	for _, match := range regexp.MustCompile(`"middle">(.*)<`).FindAllStringSubmatch(chart, -1) {
		labels = append(labels, match[1])
	}
	assert.Equal(t, []string{"0", "50", "100", "150", "200", "250", "Time per call or batch item (reference cycles)"}, labels)
	bar := regexp.MustCompile(`<rect x="(\d+)" y="\d+" width="76.0"`).FindStringSubmatch(chart) // 50 of 250 cycles
	require.NotNil(t, bar)
	assert.Regexp(t, `<text x="`+bar[1]+`".*>0<`, chart)
}

// BenchmarkReport's ns/row is constant if a report is linear in its rows.
func BenchmarkReport(b *testing.B) {
	for _, rows := range []int{1000, 100_000} {
		r := newResult()
		for i := range rows / 2 {
			row := measure.Row{Name: fmt.Sprint(i), Nanoseconds: 1, SpeedUp: 1}
			r.Tables[0].Rows = append(r.Tables[0].Rows, row)
			r.Tables = append(r.Tables, measure.Table{ID: row.Name, Rows: []measure.Row{row}})
		}
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for range b.N {
				report := New([]*measure.Result{r}, nil)
				report.FormatMarkdown()
				report.FormatSVG()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}

func FuzzReadResult(f *testing.F) {
	data, _ := readSavedResult(f, "results-v1.json")
	f.Add(data)
	data, _ = readSavedResult(f, "results-v2.json")
	f.Add(data)
	f.Add([]byte(`{"netseq_results":1,"tables":[{"rows":[{},{}]}],"Tables":[{"rows":[{"ns":1,"speed_up":1}]}]}`))
	f.Add([]byte(`{"netseq_results":1,"tables":[{"rows":[{"ns":1e308,"speed_up":1e-300},{"ns":1,"speed_up":1}]}]}`))
	f.Add([]byte(`{"netseq_results":2,"tables":[{"rows":[{"ns":5e-324,"speed_up":1}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := ReadResult(bytes.NewReader(data))
		if err != nil {
			return
		}
		for format := range writers {
			formatRuns(t, format, r)
		}
		report := New([]*measure.Result{r, r}, nil)
		report.FormatCSV()
		report.FormatLaTeX()
		require.NotContains(t, string(report.FormatMarkdown()), "<")
		require.Len(t, countElements(t, report.FormatSVG()), len(chartElements))
	})
}
