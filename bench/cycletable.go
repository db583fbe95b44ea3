package bench

import (
	"crypto/fips140"
	"crypto/md5"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
)

// CycleTableNotes returns the notes for the rows that have Linux's function names, if r starts with one.
func CycleTableNotes(r *measure.Result) []string {
	if !strings.HasPrefix(r.Tables[0].Rows[0].Name, "secure_") {
		return nil
	}
	return []string{
		"_md5 and _siphash are like for like with Linux: scalar code, and one read of the system's clock.",
		"_tuned is what users get. " + describeTunedGain(),
		"Published cycles are the January 2017 patch's totals for an unstated number of calls.",
		"Our cycles are for one call, so compare the speed-ups, and not the cycles.",
	}
}

func describeTunedGain() string {
	switch vectors := runtime.GOARCH == "386" && sip.Best != sip.Portable; {
	case vectors && clock.UsesTSC():
		return "It gains by vector registers, and by reading the TSC as its clock."
	case vectors:
		return "It gains by hashing in vector registers."
	case clock.UsesTSC():
		return "It gains by reading the time-stamp counter, not the system's clock."
	}
	return "Here it has the same hash and clock, and saves only a call."
}

// CycleTable returns the groups that compare MD5 with SipHash for TCP and DCCP. The groups after
// them check that the MD5 implementation is a fair baseline, and vary the costs that both hashes share.
func CycleTable() []measure.Group {
	in := newInputs()
	functions := in.newFunctions()
	var groups []measure.Group
	for _, f := range functions[:port4] {
		groups = append(groups, in.newMD5Group(f))
	}
	// The total cycles are those published with the patch "secure_seq: use SipHash in place of MD5".
	for i, p := range [...]struct{ md5Cycles, siphashCycles, amd64Target, i386Target float64 }{
		tcp4: {selectByArch(92890502, 94732544), selectByArch(67485526, 86015473), 2.76, 2.2},
		tcp6: {selectByArch(99563527, 103227892), selectByArch(67825362, 96299384), 2.94, 2.14},
	} {
		cases := groups[i].Cases
		if p.md5Cycles != 0 {
			cases[0].Published = measure.Published{PublishedCycles: int64(p.md5Cycles)}
			cases[1].Published = measure.Published{PublishedCycles: int64(p.siphashCycles), PublishedSpeedUp: math.Round(100*p.md5Cycles/p.siphashCycles) / 100}
		}
		cases[2] = withTargets(cases[2], p.amd64Target, p.i386Target)
	}
	return slices.Concat(groups, []measure.Group{in.newMD5BlockGroup()}, in.newSharedCostGroups())
}

var clockStart = time.Now()

// readSystemClock reads one system clock, as Linux did for each ISN. time.Now reads two.
var readSystemClock = func() time.Time { return time.Unix(0, int64(time.Since(clockStart))) }

func (in *inputs) newMD5Group(f function) measure.Group {
	g := md5legacy.New(md5legacy.Config{Now: readSystemClock})
	return measure.Group{ID: f.id, Title: f.title + ", MD5 against SipHash", Cases: []measure.Case{
		measure.NewCase(f.linuxName+"_md5", func(n int) { f.runMD5(g, n) }),
		f.newSipHashCase(f.linuxName+"_siphash", secureseq.Config{Key: in.keyForBackend(sip.Portable), Now: readSystemClock}),
		f.newSipHashCase(f.linuxName+"_siphash_tuned", secureseq.Config{}),
	}}
}

func (in *inputs) newMD5BlockGroup() measure.Group {
	msg := in.randomBytes(55) // the longest message that fits one block with its padding
	var block [16]uint32
	transform := measure.NewCase("md5legacy.Transform", func(n int) {
		for i := range n {
			state := [4]uint32{uint32(i)}
			md5legacy.Transform(&state, &block)
			sink += uint64(state[0])
		}
	})
	transform.TargetSpeedUp = 0.9
	standard := measure.NewCase("md5.Sum", func(n int) {
		for range n {
			sink += uint64(md5.Sum(msg)[0])
		}
	})
	if fips140.Enforced() {
		standard.SkipReason = "The md5 table is skipped: GODEBUG=fips140=only forbids its baseline, crypto/md5."
	}
	return measure.Group{ID: "md5", Title: "one MD5 block, to show that the MD5 rows are fair", Cases: []measure.Case{standard, transform}}
}
