// Package measure times candidate implementations against a baseline, in interleaved rounds.
// docs/performance.md describes the method. Package report stores and formats the results.
package measure

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/clock"
)

// Options configure [Run].
type Options struct {
	Duration time.Duration         // the total for all groups
	Filter   *regexp.Regexp        // as for [MatchRow]; the baseline of a matching case always runs
	Progress func(done, total int) // counts cases; may be nil
}

// ErrNoMatch means that the filter matches no case.
var ErrNoMatch = errors.New("no row matches")

const minRounds = 3

// Run times groups on a locked thread. It exceeds options.Duration only if minRounds rounds do.
func Run(groups []Group, options Options) (*Result, error) {
	groups, caseCount, skipReasons := filterGroups(groups, options.Filter)
	if caseCount == 0 && skipReasons != nil {
		return nil, errors.New(strings.Join(skipReasons, " "))
	} else if caseCount == 0 {
		return nil, ErrNoMatch
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	result, doneCount, nsPerTick := newResult(), 0, startTickCalibration()
	result.Notes = skipReasons
	for _, g := range groups {
		if options.Progress != nil {
			options.Progress(doneCount, caseCount)
		}
		rows, err := measureGroup(g, options.Duration/time.Duration(caseCount)*time.Duration(len(g.Cases)))
		if err != nil {
			return nil, err
		}
		if last := len(result.Tables) - 1; last >= 0 && result.Tables[last].ID == g.ID {
			result.Tables[last].Rows = append(result.Tables[last].Rows, rows...)
		} else {
			result.Tables = append(result.Tables, Table{g.ID, g.Title, rows})
		}
		doneCount += len(g.Cases)
	}
	if clock.HasTSC {
		result.CounterHz = math.Round(1e9 / nsPerTick())
	}
	return result, nil
}

// MatchRow reports whether filter matches "tableID/rowName". A nil filter matches every row.
func MatchRow(filter *regexp.Regexp, tableID, rowName string) bool {
	return filter == nil || filter.MatchString(tableID+"/"+rowName)
}

// filterGroups returns the matching cases with their baselines, and the reasons for those that are skipped.
func filterGroups(groups []Group, filter *regexp.Regexp) (selected []Group, caseCount int, skipReasons []string) {
	for _, g := range groups {
		baseline := g.Cases[0]
		g.Cases = slices.DeleteFunc(slices.Clone(g.Cases), func(c Case) bool {
			matches, reason := MatchRow(filter, g.ID, c.Name), cmp.Or(baseline.SkipReason, c.SkipReason)
			if matches && reason != "" && !slices.Contains(skipReasons, reason) {
				skipReasons = append(skipReasons, reason)
			}
			return !matches || reason != ""
		})
		if len(g.Cases) == 0 {
			continue
		}
		if g.Cases[0].Name != baseline.Name {
			g.Cases = slices.Insert(g.Cases, 0, baseline)
		}
		selected, caseCount = append(selected, g), caseCount+len(g.Cases)
	}
	return selected, caseCount, skipReasons
}

func measureGroup(g Group, duration time.Duration) (rows []Row, err error) {
	start, calibration := time.Now(), startTickCalibration()
	callCounts := make([]int, len(g.Cases))
	samples := make([][]float64, len(g.Cases))
	// Round 0 warms up, and finds the number of calls per sample.
	for round := 0; round <= minRounds || time.Since(start) < duration; round++ {
		for i, c := range g.Cases {
			if round == 0 {
				callCounts[i], err = c.findCallCount()
			} else {
				var sample float64
				sample, err = c.takeSample(callCounts[i])
				samples[i] = append(samples[i], sample)
			}
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", g.ID, c.Name, err)
			}
		}
	}
	nsPerTick := calibration()
	for i, c := range g.Cases {
		rows = append(rows, newRow(c, samples[i], samples[0], nsPerTick))
	}
	rows[0].Baseline = true
	return rows, nil
}

func newRow(c Case, samples, baselineSamples []float64, nsPerTick float64) Row {
	ratios := make([]float64, len(samples))
	for round := range ratios {
		ratios[round] = baselineSamples[round] / samples[round]
	}
	median := quantile(samples, 0.5)
	row := Row{
		Name:          c.Name,
		Nanoseconds:   median * nsPerTick,
		Spread:        (quantile(samples, 0.75) - quantile(samples, 0.25)) / 2 / median,
		SpeedUp:       quantile(ratios, 0.5),
		Rounds:        len(samples),
		TargetSpeedUp: c.TargetSpeedUp,
		Published:     c.Published,
	}
	if clock.HasTSC {
		row.Cycles = median
	}
	return row
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
