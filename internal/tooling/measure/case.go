package measure

import (
	"slices"
	"strings"
	"time"
)

// A Group is a set of cases that are timed in interleaved rounds, so that machine
// noise affects them equally. Cases[0] is the baseline of the others.
// Consecutive groups with the same ID share a table.
type Group struct {
	ID, Title string
	Cases     []Case
}

// A Case is one benchmark.
type Case struct {
	Name string
	Run  func(n int) error // makes n calls

	ItemCount     int64   // items per call, if more than 1; results are per item
	Pause         func()  // if set, each call is timed separately, after Pause returns
	TargetSpeedUp float64 // 0 if there is no target
	Published     Published
	SkipReason    string // if set, the case is skipped; a skipped baseline skips its group
}

// NewCase returns a case whose run function can't fail.
func NewCase(name string, run func(n int)) Case {
	return Case{Name: name, Run: func(n int) error { run(n); return nil }}
}

// WithItemCount returns a copy of c with ItemCount set.
func (c Case) WithItemCount(itemCount int) Case { c.ItemCount = int64(itemCount); return c }

// WithName returns a copy of c with Name set.
func (c Case) WithName(name string) Case { c.Name = name; return c }

// ConnectionInterval is about the time that gVisor takes to open a connection,
// and so the minimum interval between two of its calls.
const ConnectionInterval = 20 * time.Microsecond

// WithCallInterval is [Group.WithPause] with a busy-wait of interval as the pause.
func (g Group) WithCallInterval(interval time.Duration) Group {
	return g.WithPause(strings.Replace(interval.String(), "µ", "u", 1), "calls "+interval.String()+" apart", func() {
		for start := time.Now(); time.Since(start) < interval; {
		}
	})
}

// WithPause returns a copy of g without its batch cases, in which each call is timed separately after pause.
func (g Group) WithPause(idSuffix, titleSuffix string, pause func()) Group {
	g.ID, g.Title = g.ID+"-"+idSuffix, g.Title+", "+titleSuffix
	g.Cases = slices.DeleteFunc(slices.Clone(g.Cases), func(c Case) bool { return c.ItemCount > 1 })
	for i := range g.Cases {
		g.Cases[i].Pause = pause
	}
	return g
}
