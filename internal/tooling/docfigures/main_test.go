package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/tooling/measure"
)

func newResults() resultSet {
	newResult := func(speedUp float64, tableIDs ...string) *measure.Result {
		r := &measure.Result{Machine: measure.Machine{Processor: "P", Arch: "amd64"}}
		for i, id := range tableIDs {
			r.Tables = append(r.Tables, measure.Table{ID: id, Rows: []measure.Row{
				{Name: "slow", Nanoseconds: 99, SpeedUp: 1},
				{Name: "fast", Nanoseconds: 9.5 + float64(i), SpeedUp: speedUp + float64(i)},
				{Name: "faster", Nanoseconds: 1, SpeedUp: 50},
			}})
		}
		return r
	}
	return resultSet{
		"amd64": newResult(1.04, "t4", "t6", "u4", "only64"), "386": newResult(3, "t4", "t6", "u4"),
		"peers": newResult(7, "peer"), "purego": newResult(0.5, "t4", "t6"),
	}
}

func TestRewritePage(t *testing.T) {
	page, err := newResults().rewritePage(`- old <!-- machine -->

| call | amd64 ns | amd64 speed-up | 386 speed-up |
|---|--:|--:|--:|
| a <!-- t?/fast --> | 0 | 0 | 0 |
| b <!-- purego-t?/fast --> | 0 | 0 | 0 |
| c <!-- t4/fast.* --> | 0 | 0 | 0 |
| p <!-- peer/fast --> | 0 | 0 | 0 |

| call | against | amd64 speed-up |
|---|---|--:|
| d | e <!-- peer/fast --> | 0 |
| uncited | f | 0 |
`)
	require.NoError(t, err)
	assert.Equal(t, `- P,  /amd64, back end , clock from the  <!-- machine -->

| call | amd64 ns | amd64 speed-up | 386 speed-up |
|---|--:|--:|--:|
| a <!-- t?/fast --> | 9.5/10 | 1.04/2.0 | 3.0/4.0 |
| b <!-- purego-t?/fast --> | 9.5/10 | 0.50/1.5 |  |
| c <!-- t4/fast.* --> | 1.00 | 50 | 50 |
| p <!-- peer/fast --> |  | 7.0 |  |

| call | against | amd64 speed-up |
|---|---|--:|
| d | e <!-- peer/fast --> | 7.0 |
| uncited | f | 0 |
`, page)
}

func TestARowWithoutItsCaseIsAnError(t *testing.T) {
	for _, citation := range []string{"t?/missing", "u?/fast", "only64/fast", "purego-u4/fast"} {
		_, err := newResults().rewritePage("| call | amd64 ns |\n|---|--:|\n| a <!-- " + citation + " --> | 0 |")
		assert.ErrorContains(t, err, "line 3: no measured row matches", citation)
	}
}
