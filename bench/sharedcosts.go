package bench

import (
	"time"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
)

// An isnLoop makes n calls for an IPv4 ISN.
type isnLoop func(isn func(secureseq.Tuple4) secureseq.ISN, n int)

// newSharedCostGroups shows why the like-for-like speed-up is greater than the 2017 patch's. A cost
// that MD5 and SipHash share moves their ratio closer to 1, so each group changes one such cost.
func (in *inputs) newSharedCostGroups() []measure.Group {
	v4 := &in.tuples4
	independent := func(isn func(secureseq.Tuple4) secureseq.ISN, n int) {
		for i := range n {
			consumeISN(isn(v4[uint8(i)]))
		}
	}
	chained := func(isn func(secureseq.Tuple4) secureseq.ISN, n int) {
		var last secureseq.ISN
		for range n {
			last = isn(v4[uint8(last.Seq)])
		}
		consumeISN(last)
	}
	individuallyTimed := func(isn func(secureseq.Tuple4) secureseq.ISN, n int) {
		for i := range n {
			start := clock.ReadTSCFenced()
			consumeISN(isn(v4[uint8(i)]))
			sink += clock.ReadTSCFenced() - start
		}
	}
	readSlowClock := func() (now time.Time) {
		for range 5 {
			now = readSystemClock()
		}
		return now
	}
	newGroup := func(name string, now func() time.Time, loop isnLoop) measure.Group {
		md5 := md5legacy.New(md5legacy.Config{Now: now}).TCPSequenceNumber
		siphash := secureseq.New(secureseq.Config{Key: in.keyForBackend(sip.Portable), Now: now}).TCPSequenceNumber
		return measure.Group{ID: "shared", Title: "an IPv4 TCP ISN, MD5 against SipHash, with one cost that they share changed", Cases: []measure.Case{
			measure.NewCase(name+"/md5", func(n int) { loop(md5, n) }), measure.NewCase(name+"/siphash", func(n int) { loop(siphash, n) }),
		}}
	}
	groups := []measure.Group{
		newGroup("like_for_like", readSystemClock, independent), newGroup("no_clock", readFixedClock, independent),
		newGroup("five_clock_reads", readSlowClock, independent), newGroup("chained", readSystemClock, chained),
	}
	if clock.HasTSC {
		groups = append(groups, newGroup("timed_singly", readSystemClock, individuallyTimed))
	}
	return groups
}
