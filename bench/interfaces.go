package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq"
)

// Interfaces returns the groups for the rest of the API. Each case has a target, or a figure in the manual.
func Interfaces() []measure.Group {
	in := newInputs()
	functions := in.newFunctions()
	groups := slices.Concat(
		newISNGroups(functions[tcp4], &in.endpoints4, 2.5, 3, 5), newISNGroups(functions[tcp6], &in.endpoints6, 2.2, 2.3, 4),
		newBatchGroups(in, functions[tcp4], "4", 12, (*secureseq.Generator).TCPSequenceNumbers, &in.tuples4),
		newBatchGroups(in, functions[tcp6], "6", 36, (*secureseq.Generator).TCPv6SequenceNumbers, &in.tuples6))
	backToBackTargets := [...]float64{dccp4: 2.5, dccp6: 2, port4: 2.5, port6: 2}
	for i := dccp4; i <= port6; i++ {
		f := functions[i]
		groups = append(groups, f.newDchestGroup(2, 0).WithCallInterval(measure.ConnectionInterval), f.newBackToBackGroup(backToBackTargets[i], 0))
	}
	return slices.Concat(groups, []measure.Group{in.newTwoCoreGroup()}, in.newHashGroups(), in.newPortGroups(), in.newCookieGroups())
}

// newISNGroups times single TCP ISNs: at the intervals at which stacks request them, back to back, and under each option.
// busyTarget applies to intervals up to 100 µs, and the other two targets to back-to-back calls.
func newISNGroups(f function, e *endpoints, busyTarget, amd64Target, i386Target float64) []measure.Group {
	g := secureseq.Default()
	netipTCP := measure.Case{Name: "netip_TCP", Run: func(n int) error {
		for i := range n {
			isn, err := g.TCP(e.local[uint8(i)], e.remote[uint8(i)])
			if err != nil {
				return err
			}
			consumeISN(isn)
		}
		return nil
	}}
	netipDCCP := measure.Case{Name: "netip_DCCP", Run: func(n int) error {
		for i := range n {
			seq, err := g.DCCP(e.local[uint8(i)], e.remote[uint8(i)])
			if err != nil {
				return err
			}
			sink += seq
		}
		return nil
	}}
	newGroup := func(target float64) measure.Group {
		group := f.newDchestGroup(target, target)
		group.Cases = append(group.Cases, withTargets(netipTCP, target, target))
		return group
	}
	backToBack := f.newBackToBackGroup(amd64Target, i386Target)
	if sip.Best == sip.Portable {
		backToBack.Cases[1].TargetSpeedUp = selectByArch(1.15, 0)
	}
	return []measure.Group{
		newGroup(busyTarget).WithCallInterval(measure.ConnectionInterval),
		newGroup(busyTarget).WithCallInterval(100 * time.Microsecond),
		newGroup(1.5).WithCallInterval(time.Millisecond),
		newGroup(1).WithPause("idle", "after 10 ms of sleep", func() { time.Sleep(10 * time.Millisecond) }),
		backToBack,
		{ID: f.id + "-ways", Title: f.title + " through each interface", Cases: []measure.Case{
			f.newSipHashCase("method", secureseq.Config{}), withTargets(netipTCP, 0.85, 0), withTargets(netipDCCP, 0.85, 0),
			f.newSipHashCase("timestamps_per_host", secureseq.Config{Timestamps: secureseq.TimestampsPerHost}),
			f.newSipHashCase("virtual_clock", secureseq.Config{Now: readFixedClock}),
			f.newSipHashCase("time.Now_clock", secureseq.Config{Now: time.Now}),
		}},
	}
}

// newBatchGroups times small batches of ISNs against single calls, and a large one on each
// back end against dchest/siphash on messages of messageSize bytes.
func newBatchGroups[T tuple](in *inputs, f function, ipVersion string, messageSize int,
	computeISNs func(*secureseq.Generator, []secureseq.ISN, []T), tuples *[tupleCount]T) []measure.Group {
	newBatchCase := func(name string, c secureseq.Config, size int) measure.Case {
		g, dst, src := secureseq.New(c), make([]secureseq.ISN, size), repeatTuples(tuples, size)
		return measure.NewCase(name, func(n int) {
			for range n {
				computeISNs(g, dst, src)
			}
		}).WithItemCount(size)
	}
	small := []measure.Case{f.newSipHashCase("single_calls", secureseq.Config{})}
	for i, size := range []int{2, 5, 20} {
		small = append(small, withTargets(newBatchCase(fmt.Sprint("batch_of_", size), secureseq.Config{}, size), []float64{0.95, 1.3, 3}[i], 0))
	}
	large := []measure.Case{in.newDchestLoopCase("dchest_loop", batchSize, messageSize)}
	targets := map[sip.Backend][2]float64{sip.AVX512: {5, 4}, sip.AVX2: {3, 4}, sip.SSSE3: {0, 4}}
	for _, b := range sip.Backends {
		if target, hasTarget := targets[b]; b == sip.Best || hasTarget && b.Available() {
			large = append(large, withTargets(newBatchCase("netseq_"+b.String(), secureseq.Config{Key: in.keyForBackend(b)}, batchSize), target[0], target[1]))
		}
	}
	return []measure.Group{
		{ID: f.id + "-batches", Title: f.title + " in batches", Cases: small},
		{ID: "batch" + ipVersion, Title: "a batch of 1,000 IPv" + ipVersion + " tuples to ISNs, against a plain loop on packed bytes", Cases: large},
	}
}

func (in *inputs) newTwoCoreGroup() measure.Group {
	const callCount = 200_000 // amortises the wake-up of the second thread
	g := secureseq.New(secureseq.Config{})
	// Each goroutine has its own sum, since a shared sink would measure cache-line contention.
	sumISNs := func(n int) (sum uint32) {
		for i := range n * callCount {
			sum += g.TCPSequenceNumber(in.tuples4[uint8(i)]).Seq
		}
		return sum
	}
	return measure.Group{ID: "cores", Title: "IPv4 ISNs from one generator", Cases: []measure.Case{
		measure.NewCase("one_core", func(n int) { sink += uint64(sumISNs(n)) }).WithItemCount(callCount),
		withTargets(measure.NewCase("two_cores", func(n int) {
			otherSum := make(chan uint32)
			go func() { otherSum <- sumISNs(n) }()
			sink += uint64(sumISNs(n) + <-otherSum)
		}).WithItemCount(2*callCount), 1.8, 0),
	}}
}
