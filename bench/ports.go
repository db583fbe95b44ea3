package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

const lowPort, portCount = 32768, 28232 // the default range

// A pickFunc picks a port. Each one has a picker of its own.
type pickFunc func(local netip.Addr, remote netip.AddrPort) (uint16, error)

// A portOccupancy is a fixed set of ports in use.
type portOccupancy struct {
	inUse     [1 << 16]bool
	freeCount int // the number of picks in one cycle
}

func (in *inputs) newPortOccupancy(percentInUse int) *portOccupancy {
	o, random := new(portOccupancy), rand.New(in.random)
	for port := lowPort; port < lowPort+portCount; port++ {
		if o.inUse[port] = random.IntN(100) < percentInUse; !o.inUse[port] {
			o.freeCount++
		}
	}
	return o
}

func (o *portOccupancy) reserve(port uint16) (bool, error) { return !o.inUse[port], nil }

func (o *portOccupancy) newPickFunc() pickFunc {
	p, _ := ephemeral.NewPicker(ephemeral.Config{}) // the defaults are valid
	return func(local netip.Addr, remote netip.AddrPort) (uint16, error) { return p.Pick(local, remote, o.reserve) }
}

func (in *inputs) newPortGroups() (groups []measure.Group) {
	for _, percentInUse := range []int{0, 99} {
		o := in.newPortOccupancy(percentInUse)
		newReferencePickFunc := func() pickFunc {
			p := &reference.Picker{Key: in.referenceKey, Low: lowPort, Size: portCount}
			return func(local netip.Addr, remote netip.AddrPort) (uint16, error) {
				return p.PerDestination(local, remote, readUnixNano(), o.reserve)
			}
		}
		id, title := fmt.Sprint("pick-", percentInUse), fmt.Sprintf("an IPv4 port from a range %d%% full", percentInUse)
		firstCycle := measure.Group{ID: id, Title: title + ", in the first cycle", Cases: []measure.Case{
			in.newFirstCycleCase("dchest+time.Now", o.freeCount, newReferencePickFunc),
			in.newFirstCycleCase("Pick", o.freeCount, o.newPickFunc),
		}}
		if percentInUse == 0 {
			firstCycle.Cases = append(firstCycle.Cases, in.newUnknownDestinationCase("Pick-new-destination", o.newPickFunc()))
		}
		groups = append(groups, firstCycle, measure.Group{ID: id + "-later-cycles", Title: title + ", as the mean of a cycle after the first", Cases: []measure.Case{
			in.newLaterCycleCase("dchest+time.Now", o.freeCount, newReferencePickFunc()),
			in.newLaterCycleCase("Pick", o.freeCount, o.newPickFunc()),
		}})
	}
	return groups
}

// pickForTuple picks a port for the destination of one of the input tuples.
func (in *inputs) pickForTuple(pick pickFunc, index uint8) error {
	t := &in.tuples4[index]
	port, err := pick(netip.AddrFrom4(t.Local), netip.AddrPortFrom(netip.AddrFrom4(t.Remote), t.RemotePort))
	sink += uint64(port)
	return err
}

// newFirstCycleCase dials tupleCount destinations round-robin, and replaces the picker before they leave their first cycle.
func (in *inputs) newFirstCycleCase(name string, picksPerCycle int, newPickFunc func() pickFunc) measure.Case {
	pick, pickCount := newPickFunc(), 0
	return measure.Case{Name: name, Run: func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = in.pickForTuple(pick, uint8(pickCount))
			if pickCount++; pickCount == tupleCount*picksPerCycle {
				pick, pickCount = newPickFunc(), 0
			}
		}
		return err
	}}
}

// newLaterCycleCase dials one destination for a whole cycle in each call, so that every sample includes the shuffles.
func (in *inputs) newLaterCycleCase(name string, picksPerCycle int, pick pickFunc) measure.Case {
	runCycles := func(cycleCount int) (err error) {
		for i := 0; i < cycleCount*picksPerCycle && err == nil; i++ {
			err = in.pickForTuple(pick, 0)
		}
		return err
	}
	skipFirstCycle := sync.OnceValue(func() error { return runCycles(1) })
	return measure.Case{Name: name, Run: func(n int) error {
		return cmp.Or(skipFirstCycle(), runCycles(n))
	}}.WithItemCount(picksPerCycle)
}

// newUnknownDestinationCase dials each destination once.
func (in *inputs) newUnknownDestinationCase(name string, pick pickFunc) measure.Case {
	var dialCount uint32
	return measure.Case{Name: name, Run: func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			dialCount++
			remote := netip.AddrFrom4([4]byte{byte(dialCount >> 24), byte(dialCount >> 16), byte(dialCount >> 8), byte(dialCount)})
			var port uint16
			port, err = pick(netip.AddrFrom4(in.tuples4[0].Local), netip.AddrPortFrom(remote, 443))
			sink += uint64(port)
		}
		return err
	}}
}
