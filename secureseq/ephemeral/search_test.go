package ephemeral_test

import (
	"maps"
	"math"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

// scaleTrials scales a statistical test down under emulation and the race detector.
func scaleTrials(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

func TestConcurrentSearchesDivideTheCycle(t *testing.T) {
	p := newPicker(t, ephemeral.Config{})
	var useCounts [1 << 16]atomic.Int32
	testkit.RunConcurrently(8, func(int) {
		for range 100 {
			port, err := p.Pick(local, remote, func(port uint16) (bool, error) { runtime.Gosched(); return port%20 == 0, nil })
			assert.NoError(t, err)
			assert.EqualValues(t, 1, useCounts[port].Add(1))
		}
	})
}

func TestReservedSubrangeFavoursNoPort(t *testing.T) {
	const reservedLow, reservedEnd, allowedCount = 40000, 42000, defaultPortCount - 2000
	acceptUnreserved := func(port uint16) (bool, error) { return port < reservedLow || port >= reservedEnd, nil }
	p, n := newPicker(t, ephemeral.Config{}), scaleTrials(200_000)
	for name, pick := range map[string]func(i int) (uint16, error){
		"one destination":   func(int) (uint16, error) { return p.Pick(local, remote, acceptUnreserved) },
		"many destinations": func(i int) (uint16, error) { return p.Pick(local, makeDestination(i), acceptUnreserved) },
		"unconnected":       func(int) (uint16, error) { return p.PickUnconnected(acceptUnreserved) },
	} {
		pickCounts := make([]int, 1<<16)
		for i := range n {
			port, _ := pick(i)
			pickCounts[port]++
		}
		t.Logf("%s: the port after the subrange has %d picks, and the maximum is %d", name, pickCounts[reservedEnd], slices.Max(pickCounts))
		assert.Zero(t, pickCounts[0], name)
		assert.Less(t, slices.Max(pickCounts), 10+3*n/allowedCount, name)
	}
}

// getModeFrequency returns the relative frequency of the most common value of statistic, over triples of consecutive ports.
func getModeFrequency(ports [][]uint16, statistic func(a, b, c int) int) float64 {
	counts := map[int]int{}
	for _, p := range ports {
		counts[(statistic(int(p[0]), int(p[1]), int(p[2]))+4*defaultPortCount)%defaultPortCount]++
	}
	return float64(slices.Max(slices.Collect(maps.Values(counts)))) / float64(len(ports))
}

func TestEarlierPortsDoNotPredictTheNext(t *testing.T) {
	pickTriples := func(a ephemeral.Algorithm) (ports [][]uint16) {
		p := newPicker(t, ephemeral.Config{Algorithm: a})
		for i := range scaleTrials(100_000) {
			ports = append(ports, pickPorts(t, p, makeDestination(i/50), 3))
		}
		return ports
	}
	step, stepChange := func(_, b, c int) int { return c - b }, func(a, b, c int) int { return c - b - (b - a) }
	triples := pickTriples(ephemeral.PerDestination)
	t.Logf("the best step is right %.3f%% of the time, and the best change of step %.3f%%", 100*getModeFrequency(triples, step), 100*getModeFrequency(triples, stepChange))
	assert.Less(t, getModeFrequency(triples, step), 0.001)
	assert.Less(t, getModeFrequency(triples, stepChange), 0.001)
	assert.InDelta(t, 0.125, getModeFrequency(pickTriples(ephemeral.LinuxDoubleHash), step), 0.02, "the test detects Linux's steps")

	// Too few rounds would give consecutive ports a constant difference in one Feistel half.
	const xModulus, yModulus = 169, 168
	chance := 1.0 / yModulus
	limit := chance + 5*math.Sqrt(chance/float64(len(triples)))
	assert.Less(t, getModeFrequency(triples, func(_, b, c int) int { return (c - b + xModulus*yModulus) % xModulus }), limit)
	assert.Less(t, getModeFrequency(triples, func(_, b, c int) int {
		return ((c-defaultLow)/xModulus - (b-defaultLow)/xModulus + yModulus) % yModulus
	}), limit)
}

// The bias of too few rounds is largest in a small range. This one has two moduli of 10.
const modulus, squareLow, squareHigh = 10, 1000, 1099

// measureEqualShiftBias takes each pair of counters with equal x halves, in many
// destinations' first cycles. It returns how much more often than by chance the
// permutation adds the same number to both y halves.
func measureEqualShiftBias(pick func(to netip.AddrPort) uint16) float64 {
	pairCount, equalShiftCount := 0, 0
	for destination := range 1500 {
		var yShifts [modulus * modulus]int
		for counter := range yShifts {
			yShifts[counter] = (int(pick(makeDestination(destination))-squareLow)/modulus - counter/modulus + modulus) % modulus
			for earlier := counter - modulus; earlier >= 0; earlier -= modulus {
				pairCount++
				if yShifts[earlier] == yShifts[counter] {
					equalShiftCount++
				}
			}
		}
	}
	const chance = modulus / (modulus*modulus - 1.0)
	return float64(equalShiftCount)/float64(pairCount)/chance - 1
}

func TestFeistelNetworkHasNoEqualShiftBias(t *testing.T) {
	const limit = 0.03
	p := newPicker(t, ephemeral.Config{Low: squareLow, High: squareHigh})
	bias := measureEqualShiftBias(func(to netip.AddrPort) uint16 { return pickPort(t, p, to) })
	t.Logf("the bias is %.1f%%", 100*bias)
	assert.InDelta(t, 0, bias, limit)

	for _, rounds := range []int{4, 6} {
		reducedRounds := reference.Picker{Low: squareLow, Size: modulus * modulus, Rounds: rounds}
		bias := measureEqualShiftBias(func(to netip.AddrPort) uint16 {
			port, _ := reducedRounds.PerDestination(local, to, 0, acceptPort)
			return port
		})
		t.Logf("with %d rounds it is %.1f%%", rounds, 100*bias)
		assert.Greater(t, bias, 2*limit, "the test detects %d rounds", rounds)
	}
}

// A cursor's seed is a sum that includes the time, and a count of restarts that rises by 1.
func TestNeighbouringSeedsGiveUnrelatedOrders(t *testing.T) {
	const destinationCount = 100
	pickFirstCycles := func(ns uint64) (ports []uint16) {
		p := newPicker(t, ephemeral.Config{Generator: newGeneratorAt(ns), Low: squareLow, High: squareHigh})
		for i := range destinationCount {
			ports = append(ports, pickPorts(t, p, makeDestination(i), modulus*modulus)...)
		}
		return ports
	}
	first := pickFirstCycles(fixtureTime)
	for _, seedDelta := range []uint64{1, 2, 3, 4, 1 << 8, 1 << 46} {
		matchCount := 0
		for i, port := range pickFirstCycles(fixtureTime + seedDelta) {
			if port == first[i] {
				matchCount++
			}
		}
		// Two unrelated cycles agree at one counter, on average.
		assert.InDelta(t, destinationCount, matchCount, 5*math.Sqrt(destinationCount), "seeds %d apart", seedDelta)
	}
}

func TestNeverConnectsToItself(t *testing.T) {
	for _, c := range []struct {
		local, remote string
		offered       bool
	}{
		{"127.0.0.1", "127.0.0.1:1005", false},
		{"::ffff:192.0.2.1", "192.0.2.1:1005", false},
		{"192.0.2.1", "[::ffff:192.0.2.1]:1005", false},
		{"fe80::1%eth0", "[fe80::1]:1005", false},
		{"0.0.0.0", "127.0.0.1:1005", false},
		{"::1", "[::]:1005", false},
		{"127.0.0.1", "127.0.0.2:1005", true},
		{"127.0.0.1", "127.0.0.1:80", true},
	} {
		p := newPicker(t, ephemeral.Config{Low: 1000, High: 1099})
		offered := collectOffers(t, func(reserve reserveFunc) (uint16, error) {
			return p.Pick(netip.MustParseAddr(c.local), netip.MustParseAddrPort(c.remote), reserve)
		})
		expected := slices.DeleteFunc(listPorts(1000, 1099), func(port uint16) bool { return port == 1005 && !c.offered })
		assert.Equal(t, expected, sortPorts(offered), c)
	}
	_, err := newPicker(t, ephemeral.Config{Low: 7, High: 7}).Pick(local, netip.AddrPortFrom(local, 7), acceptPort)
	assert.ErrorIs(t, err, ephemeral.ErrExhausted)
}

func TestReserveErrorAdvancesTheCursor(t *testing.T) {
	p := newPicker(t, ephemeral.Config{})
	var failed uint16
	p.Pick(local, remote, func(port uint16) (bool, error) { failed = port; return false, assert.AnError })
	assert.NotEqual(t, failed, pickPort(t, p, remote))
}
