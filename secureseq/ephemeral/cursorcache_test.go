package ephemeral_test

import (
	"fmt"
	"math/big"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

const minute = uint64(time.Minute)

// computeSequence returns the first n ports of a cursor for remote that is created at ns and never evicted.
func computeSequence(t *testing.T, ns uint64, n int) []uint16 {
	return pickPorts(t, newPicker(t, ephemeral.Config{Generator: newGeneratorAt(ns)}), remote, n)
}

// Between two picks for remote, the other destinations and the elapsed time reach PerDestination's documented limits.
func TestCursorMinimumLifetime(t *testing.T) {
	r := testkit.NewRandom()
	for _, tableSize := range []int{1, 2, 4, 64} {
		for _, start := range []uint64{1.8e18, ^(30 * minute)} { // the second crosses 1970
			ns, otherCount := start, 0
			p := newPicker(t, ephemeral.Config{Generator: newGeneratorWithClock(&ns), TableSize: tableSize})
			for _, expected := range computeSequence(t, start, 1000) {
				require.Equal(t, expected, pickPort(t, p, remote))
				deadline := ns + 4*minute
				for range min(r.IntN(tableSize+1), tableSize/2) {
					ns += r.Uint64N((deadline-ns)/4 + 1)
					otherCount++
					pickPort(t, p, makeDestination(otherCount))
				}
				ns += min(r.Uint64N(8*minute), deadline-ns)
			}
		}
	}
}

func TestCursorIsEvicted(t *testing.T) {
	for name, evict := range map[string]func(p *ephemeral.Picker, ns *uint64){
		"after eight idle minutes": func(_ *ephemeral.Picker, ns *uint64) { *ns += 8 * minute },
		"after TableSize other destinations": func(p *ephemeral.Picker, _ *uint64) {
			for i := range 16 {
				pickPort(t, p, makeDestination(i))
			}
		},
	} {
		var ns uint64
		p := newPicker(t, ephemeral.Config{Generator: newGeneratorWithClock(&ns), TableSize: 16})
		before := pickPorts(t, p, remote, 5)
		evict(p, &ns)
		after := pickPorts(t, p, remote, 5)
		assert.NotEqual(t, computeSequence(t, 0, 10)[5:], after, name)
		assert.NotEqual(t, before, after, "%s, the new cursor has another seed", name)
	}
}

func TestClockMayGoBack(t *testing.T) {
	ns := uint64(1.8e18)
	p, expected := newPicker(t, ephemeral.Config{Generator: newGeneratorWithClock(&ns)}), computeSequence(t, ns, 50)
	for _, port := range expected {
		require.Equal(t, port, pickPort(t, p, remote))
		ns -= 60 * minute
	}
}

// Other destinations must not even change the time at which an idle cursor expires.
func TestDestinationsAreIndependent(t *testing.T) {
	const tableSize = 64
	r, ns := testkit.NewRandom(), uint64(1.8e18)
	c := ephemeral.Config{Generator: newGeneratorWithClock(&ns), TableSize: tableSize}
	isolated, shared := newPicker(t, c), newPicker(t, c)
	for range 2000 {
		for range r.IntN(20) {
			ns += r.Uint64N(minute)
			pickPort(t, shared, makeDestination(r.IntN(tableSize/2-1)))
			shared.PickUnconnected(acceptPort)
		}
		require.Equal(t, pickPort(t, isolated, remote), pickPort(t, shared, remote))
	}
}

// CVE-2022-32296 fingerprints a device by which pairs of destinations share a counter.
func TestNoPairGivesAFingerprint(t *testing.T) {
	findCollisions := func(a ephemeral.Algorithm, ns uint64) *big.Int {
		c, collisionBits := ephemeral.Config{Algorithm: a, Generator: newGeneratorAt(ns), TableSize: 4}, new(big.Int)
		isolatedPorts := pickPorts(t, newPicker(t, c), remote, 2)
		for i := range 1000 {
			p := newPicker(t, c)
			first, _, second := pickPort(t, p, remote), pickPort(t, p, makeDestination(i)), pickPort(t, p, remote)
			if !slices.Equal(isolatedPorts, []uint16{first, second}) {
				collisionBits.SetBit(collisionBits, i, 1)
			}
		}
		return collisionBits
	}
	assert.Zero(t, findCollisions(ephemeral.PerDestination, 0).Sign())

	linux := findCollisions(ephemeral.LinuxDoubleHash, 0)
	assert.NotZero(t, linux.Sign(), "the test detects collisions")
	assert.Equal(t, linux, findCollisions(ephemeral.LinuxDoubleHash, 10e9-1))
	assert.NotEqual(t, linux, findCollisions(ephemeral.LinuxDoubleHash, 10e9))
}

// In a full table too, eviction depends only on the order of dials.
func TestEvictionDoesNotDependOnTheKey(t *testing.T) {
	findSurvivors := func(rekey bool) (kept []bool) {
		g := newGeneratorAt(0)
		if rekey {
			g.Rekey()
		}
		small, large := newPicker(t, ephemeral.Config{Generator: g, TableSize: 16}), newPicker(t, ephemeral.Config{Generator: g})
		for i := range 20 {
			for _, p := range []*ephemeral.Picker{small, large} {
				pickPort(t, p, makeDestination(i))
			}
		}
		for i := 8; i >= 0; i-- {
			kept = append(kept, slices.Equal(pickPorts(t, small, makeDestination(i), 4), pickPorts(t, large, makeDestination(i), 4)))
		}
		return kept
	}
	expected := findSurvivors(false)
	require.Contains(t, expected, true)
	require.Contains(t, expected, false)
	for range 20 {
		assert.Equal(t, expected, findSurvivors(true))
	}
}

// Tables grow and rotate while other picks read them without the lock.
func TestCursorSurvivesConcurrentGrowth(t *testing.T) {
	p := newPicker(t, ephemeral.Config{TableSize: 1024})
	var actual [2][]uint16
	testkit.RunConcurrently(2, func(goroutine int) {
		for i := range 4000 {
			p.Pick(local, makeDestination(2*i+goroutine), acceptPort)
			port, _ := p.Pick(local, remote, acceptPort)
			actual[goroutine] = append(actual[goroutine], port)
		}
	})

	assert.Len(t, slices.Compact(sortPorts(slices.Concat(actual[:]...))), 8000)
}

func measureLiveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestMemoryIsProportionalToUse(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		ns := uint64(1.8e18)
		c, pickers := ephemeral.Config{Algorithm: a, Generator: newGeneratorWithClock(&ns)}, make([]*ephemeral.Picker, 1000)
		before := measureLiveHeap()
		for i := range pickers {
			pickers[i] = newPicker(t, c)
			pickPort(t, pickers[i], remote)
		}
		bytesForOne := (measureLiveHeap() - before) / len(pickers)

		before = measureLiveHeap()
		for i := range scaleTrials(2 << 20) {
			pickers[0].Pick(local, makeDestination(i), acceptPort)
		}
		bytesForMillions := measureLiveHeap() - before
		t.Logf("%d bytes with one destination, and %d KiB after millions", bytesForOne, bytesForMillions>>10)
		assert.Less(t, bytesForOne, 1<<10)
		assert.Less(t, bytesForMillions, 4<<20)

		if ns += 12 * minute; a == ephemeral.PerDestination {
			pickPort(t, pickers[0], remote)
			assert.Less(t, measureLiveHeap()-before, 64<<10, "old cursors are freed")
		}
		runtime.KeepAlive(pickers)
	})
}

func TestPrintingShowsNoState(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		p := newPicker(t, ephemeral.Config{Algorithm: a})
		formatPicker := func() string { return fmt.Sprintf("%v %+v %#v", p, p, p) }
		before := formatPicker()
		pickPorts(t, p, remote, 3)
		p.PickUnconnected(acceptPort)
		assert.Equal(t, before, formatPicker())
	})
}
