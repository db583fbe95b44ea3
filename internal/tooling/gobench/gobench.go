// Package gobench runs the cases of netseq bench under go test -bench. It is a package
// of its own so that the command doesn't import package testing.
package gobench

import (
	"cmp"
	"testing"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/report"
)

// Run makes each case a benchmark. Its ns/op is per item, as in the tables.
func Run(b *testing.B, groups []measure.Group) {
	for _, g := range groups {
		for _, c := range g.Cases {
			if c.Pause != nil {
				continue // testing would time the pauses too
			}
			b.Run(report.FormatBenchmarkName(g.ID, c.Name), func(b *testing.B) {
				if c.SkipReason != "" {
					b.Skip(c.SkipReason)
				}
				err := c.Run(1) // builds any input
				b.ResetTimer()
				if err := cmp.Or(err, c.Run(b.N)); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(max(c.ItemCount, 1)), "ns/op")
			})
		}
	}
}
