package measure

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/clock"
)

func TestRunInterleavesFiltersAndMerges(t *testing.T) {
	var order []string
	newLoggingCase := func(name string) Case {
		c := Case{Name: name, Run: func(int) error { return nil }}
		c.Pause = func() { order = append(order, name) }
		return c
	}
	r, err := Run([]Group{
		{"a", "A", []Case{newLoggingCase("base"), newLoggingCase("out"), newLoggingCase("in")}},
		{"a", "A", []Case{newLoggingCase("in2")}},
		{"b", "B", []Case{newLoggingCase("out")}},
	}, Options{Filter: regexp.MustCompile("^a/in")})
	require.NoError(t, err)
	assert.Equal(t, strings.Fields("base in base in base in in2"), slices.Compact(order))
	require.Len(t, r.Tables, 1)
	require.Len(t, r.Tables[0].Rows, 3)
	for i, row := range r.Tables[0].Rows {
		assert.Equal(t, i != 1, row.Baseline, row.Name)
		assert.Equal(t, minRounds, row.Rounds)
	}
	assert.Equal(t, 1.0, r.Tables[0].Rows[2].SpeedUp)

	_, err = Run([]Group{{"a", "A", []Case{newLoggingCase("base")}}}, Options{Filter: regexp.MustCompile("nothing")})
	assert.ErrorIs(t, err, ErrNoMatch)
	_, err = Run([]Group{{"g", "", []Case{{Name: "c", Run: func(int) error { return errors.New("failed") }}}}}, Options{Duration: time.Hour})
	assert.EqualError(t, err, "g/c: failed")
}

func TestSkippedCasesReportTheirReason(t *testing.T) {
	runnable := Case{Name: "runnable", Run: func(int) error { return nil }, Pause: func() {}}
	groups := []Group{{"a", "", []Case{runnable, {Name: "candidate", SkipReason: "No candidate."}}}, {"b", "", []Case{{Name: "base", SkipReason: "No base."}, runnable}}}
	r, err := Run(groups, Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"No candidate.", "No base."}, r.Notes)
	require.Len(t, r.Tables, 1)
	assert.Len(t, r.Tables[0].Rows, 1)

	r, err = Run(groups, Options{Filter: regexp.MustCompile("a/runnable")})
	require.NoError(t, err)
	assert.Empty(t, r.Notes)
	_, err = Run(groups, Options{Filter: regexp.MustCompile("b/runnable")})
	assert.EqualError(t, err, "No base.")
}

func TestResultsRecordRunMetadata(t *testing.T) {
	before := time.Now().Add(-time.Second)
	r, err := Run([]Group{{"a", "", []Case{{Name: "sleep", Run: func(int) error { time.Sleep(sampleDuration); return nil }}}}}, Options{})
	require.NoError(t, err)
	assert.WithinRange(t, r.Date, before, time.Now())
	if row := r.Tables[0].Rows[0]; clock.HasTSC {
		assert.InEpsilon(t, row.Cycles/row.Nanoseconds*1e9, r.CounterHz, 0.5)
	}
}

func TestSpeedUpIsTheMedianOfEachRoundsRatio(t *testing.T) {
	row := newRow(Case{}, []float64{10, 100, 20, 30, 25}, []float64{30, 300, 60, 30, 500}, 0.5)
	assert.Equal(t, [3]float64{3, 12.5, 0.2}, [3]float64{row.SpeedUp, row.Nanoseconds, row.Spread})
	assert.Equal(t, clock.HasTSC, row.Cycles == 25)
}
