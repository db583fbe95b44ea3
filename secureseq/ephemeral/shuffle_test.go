package ephemeral_test

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

// The default range has 169*168 counters in a cycle, and so this many in a block.
const defaultBlockSize = 3549

func pickCycles(t *testing.T, p *ephemeral.Picker, portCount, cycleCount int) [][]uint16 {
	return slices.Collect(slices.Chunk(pickPorts(t, p, remote, portCount*cycleCount), portCount))
}

// countPredictions counts the ports of cycle that are as in earlier: at the same offset, and after the same port.
func countPredictions(earlier, cycle []uint16) (byOffset, byPredecessor int) {
	successors := make([]uint16, 1<<16)
	for i, port := range earlier[1:] {
		successors[earlier[i]] = port
	}
	for i, port := range cycle {
		if port == earlier[i] {
			byOffset++
		}
		if i > 0 && port == successors[cycle[i-1]] {
			byPredecessor++
		}
	}
	return byOffset, byPredecessor
}

func TestNoCyclePredictsALaterOne(t *testing.T) {
	cycles := pickCycles(t, newPicker(t, ephemeral.Config{}), defaultPortCount, 6)
	for i, cycle := range cycles {
		require.True(t, slices.Equal(listPorts(32768, 60999), sortPorts(cycle)), "cycle %d has every port once", i)
		for j, earlier := range cycles[:i] {
			// By chance, either guess is right once in each of the 8 blocks.
			byOffset, byPredecessor := countPredictions(earlier, cycle)
			assert.Less(t, max(byOffset, byPredecessor), 25, "cycles %d and %d", j, i)
		}
	}
	byOffset, byPredecessor := countPredictions(cycles[0], cycles[0])
	assert.Equal(t, [2]int{defaultPortCount, defaultPortCount - 1}, [2]int{byOffset, byPredecessor}, "the test detects a repeated order")
}

// A range of 8*8 ports has no skipped indexes, and blocks of 8.
func TestShuffleIsUniformAndBlocksAreIndependent(t *testing.T) {
	const portCount, blockSize, cycleCount = 64, 8, 4000
	cycles := pickCycles(t, newPicker(t, ephemeral.Config{Low: 1000, High: 1000 + portCount - 1}), portCount, 1+cycleCount)
	var moveCounts [portCount][blockSize]int
	equalMoveCount := 0
	for _, cycle := range cycles[1:] {
		var sources [portCount]int
		for offset, port := range cycle {
			firstCycleOffset := slices.Index(cycles[0], port)
			require.Equal(t, offset/blockSize, firstCycleOffset/blockSize, "a port stays in its block")
			sources[offset] = firstCycleOffset % blockSize
			moveCounts[offset][sources[offset]]++
			if offset >= blockSize && sources[offset] == sources[offset-blockSize] {
				equalMoveCount++
			}
		}
	}
	const expected = cycleCount / blockSize
	for offset, counts := range moveCounts {
		for source, count := range counts {
			assert.InDelta(t, expected, count, 5*math.Sqrt(expected), "moves from %d to offset %d", source, offset)
		}
	}
	assert.InEpsilon(t, expected*(portCount-blockSize), equalMoveCount, 0.03, "moves that equal the previous block's")
}

// getMinReuseDistance returns the smallest difference between the offsets of two equal ports.
func getMinReuseDistance(ports []uint16) int {
	lastOffsets, minDistance := map[uint16]int{}, math.MaxInt
	for offset, port := range ports {
		if last, used := lastOffsets[port]; used {
			minDistance = min(minDistance, offset-last)
		}
		lastOffsets[port] = offset
	}
	return minDistance
}

func TestReuseDistanceIsAtLeast85PercentOfTheRange(t *testing.T) {
	// 1025 and 1057 have the most skipped indexes for their moduli, and so the largest blocks for their size.
	for _, portCount := range []int{1000, 1001, 1024, 1025, 1057, 4097, 16384, 65535} {
		p := newPicker(t, ephemeral.Config{Low: 1, High: uint16(portCount)})
		ports := pickPorts(t, p, remote, max(3*portCount, scaleTrials(100_000)))
		assert.GreaterOrEqual(t, float64(getMinReuseDistance(ports)), 0.85*float64(portCount), "%d ports", portCount)
	}
}

// The cursor must survive the cache's rotations, which the slower rates span many of.
func TestReuseDistanceInTheDefaultRange(t *testing.T) {
	for _, dialsPerSecond := range []uint64{3, 70, 410} {
		ns := uint64(1.8e18)
		p, ports := newPicker(t, ephemeral.Config{Generator: newGeneratorWithClock(&ns)}), make([]uint16, 3*defaultPortCount)
		for i := range ports {
			ns += 1e9 / dialsPerSecond
			ports[i] = pickPort(t, p, remote)
		}
		assert.Greater(t, getMinReuseDistance(ports), defaultPortCount-defaultBlockSize, "%d dials a second", dialsPerSecond)
	}
}

// forEachCursorState calls test with pickers whose cursors for remote are at
// many offsets of the first three cycles. Each call of newAdvanced returns an equal picker.
func forEachCursorState(t *testing.T, test func(low, high uint16, newAdvanced func() *ephemeral.Picker)) {
	for _, portCount := range []int{1, 2, 7, 9, 17, 30, 100, 600} {
		for pickCount := 0; pickCount < 3*portCount; pickCount += 1 + portCount/7 {
			low, high := uint16(1000), uint16(999+portCount)
			test(low, high, func() *ephemeral.Picker {
				p := newPicker(t, ephemeral.Config{Low: low, High: high})
				pickPorts(t, p, remote, pickCount)
				return p
			})
		}
	}
}

func TestFullSearchOffersEveryPortOnceInAnyCycle(t *testing.T) {
	forEachCursorState(t, func(low, high uint16, newAdvanced func() *ephemeral.Picker) {
		for otherPickCount := range 5 {
			p := newAdvanced()
			offered := collectOffers(t, func(reserve reserveFunc) (uint16, error) {
				return p.Pick(local, remote, func(port uint16) (bool, error) {
					pickPorts(t, p, remote, otherPickCount)
					return reserve(port)
				})
			})
			require.Equal(t, listPorts(low, high), sortPorts(offered), "with %d other picks for each offer", otherPickCount)
		}
	})
}

func TestConcurrentFullSearchesEachOfferEveryPortOnce(t *testing.T) {
	const low, high = 1000, 1999
	c := ephemeral.Config{Low: low, High: high}
	p, control := newPicker(t, c), newPicker(t, c)
	require.Equal(t, pickPorts(t, control, remote, 1300), pickPorts(t, p, remote, 1300))
	testkit.RunConcurrently(4, func(int) {
		for range 10 {
			var offered []uint16
			_, err := p.Pick(local, remote, func(port uint16) (bool, error) {
				if offered = append(offered, port); port%64 == 0 {
					runtime.Gosched()
				}
				return false, nil
			})
			assert.ErrorIs(t, err, ephemeral.ErrExhausted)
			assert.True(t, slices.Equal(listPorts(low, high), sortPorts(offered)))
		}
	})
	assert.Equal(t, pickPorts(t, control, remote, 1000), pickPorts(t, p, remote, 1000), "the failed searches changed nothing")
}

func TestConcurrentPicksDivideEachCycle(t *testing.T) {
	const portCount, cycleCount, goroutineCount = 1000, 8, 8
	p := newPicker(t, ephemeral.Config{Low: 1, High: portCount})
	var useCounts [1 + portCount]atomic.Int32
	testkit.RunConcurrently(goroutineCount, func(int) {
		for range portCount * cycleCount / goroutineCount {
			port, _ := p.Pick(local, remote, func(uint16) (bool, error) { runtime.Gosched(); return true, nil })
			useCounts[port].Add(1)
		}
	})
	for port := 1; port <= portCount; port++ {
		require.EqualValues(t, cycleCount, useCounts[port].Load(), "port %d", port)
	}
}

func TestFailedSearchDoesNotChangeLaterPorts(t *testing.T) {
	forEachCursorState(t, func(low, high uint16, newAdvanced func() *ephemeral.Picker) {
		p, control, pickCount := newAdvanced(), newAdvanced(), 2*int(high-low+1)
		collectOffers(t, getPickFuncs(p)[0])
		require.Equal(t, pickPorts(t, control, remote, pickCount), pickPorts(t, p, remote, pickCount))
	})
}

// The last ports of a full search are those that its counters missed. The next
// shuffle has them just ahead, so the cursor must not stay in that shuffle.
func TestLastPortOfAFullSearchIsNotReusedSoon(t *testing.T) {
	const portCount = 1000
	for pickCount := 60; pickCount < 3*portCount; pickCount += 250 {
		p := newPicker(t, ephemeral.Config{Low: 1, High: portCount})
		pickPorts(t, p, remote, pickCount)
		offerCount := 0
		last, err := p.Pick(local, remote, func(uint16) (bool, error) { offerCount++; return offerCount == portCount, nil })
		require.NoError(t, err)
		assert.NotContains(t, pickPorts(t, p, remote, portCount*85/100), last, "after %d picks", pickCount)
	}
}

// The largest range has 2^16 counters in a cycle, which fill the counter's low half.
func TestLaterCyclesAgainstReference(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, portCount := range []int{9, 506, 507, 2200, defaultPortCount, 65535} {
			p := newPicker(t, ephemeral.Config{Generator: newGeneratorOnBackend(b), Low: 1, High: uint16(portCount)})
			model := &reference.Picker{Key: reference.NewKey(key), Low: 1, Size: portCount}
			for i := range 2*portCount + 1000 {
				expected, _ := model.PerDestination(local, remote, 0, acceptPort)
				if actual, _ := p.Pick(local, remote, acceptPort); actual != expected {
					t.Fatalf("%d ports: pick %d returned %d, expected %d", portCount, i, actual, expected)
				}
			}
		}
	})
}

func TestCycleNumberWraps(t *testing.T) {
	const portCount = 100 // with no skipped indexes
	p := newPicker(t, ephemeral.Config{Low: 1, High: portCount})
	firstCycle := pickPorts(t, p, remote, portCount)
	checkpoint := marshalPicker(t, p)
	binary.LittleEndian.PutUint32(checkpoint[firstCursorCounterOffset:], 0xffff<<16)
	require.NoError(t, p.UnmarshalBinary(fixChecksum(checkpoint)))

	lastCycle := pickPorts(t, p, remote, 30)
	assert.Equal(t, listPorts(1, portCount), sortPorts(collectOffers(t, getPickFuncs(p)[0])), "a search across the wrap")
	lastCycle = append(lastCycle, pickPorts(t, p, remote, portCount-30)...)
	assert.Equal(t, listPorts(1, portCount), sortPorts(lastCycle))
	assert.NotEqual(t, firstCycle, lastCycle)
	assert.Equal(t, firstCycle, pickPorts(t, p, remote, portCount))
}

func TestLaterCyclesAllocateOnlyOnEnteringABlock(t *testing.T) {
	p := newPicker(t, ephemeral.Config{})
	pickPorts(t, p, remote, defaultPortCount+1)

	testkit.AssertNoAllocation(t, 20, func() { // too few offers to leave the block
		for _, offersPerPick := range []int{1, 3, 100} {
			offerCount := 0
			p.Pick(local, remote, func(uint16) (bool, error) { offerCount++; return offerCount == offersPerPick, nil })
		}
	})
	assert.EqualValues(t, 2*8, testing.AllocsPerRun(5, func() {
		for range defaultPortCount {
			p.Pick(local, remote, acceptPort)
		}
	}), "a header and an array for each block of a cycle")
}

func TestBlockMemory(t *testing.T) {
	testkit.SkipUnderASan(t)
	const destinationCount, slack = 16, 1 << 10
	for _, c := range []struct {
		name               string
		low, high          uint16
		acceptedOffer      int // in each of two picks, from 1; 0 refuses every port
		minBytes, maxBytes int
	}{
		{"first cycle", 1, 65535, 30_000, 0, 0},
		{"failed searches", 1, 65535, 0, 0, 0},
		{"second cycle of the default range", 0, 0, 20_000, 2 * defaultBlockSize, 8 << 10},
		{"second cycle of the largest range", 1, 65535, 40_000, 16 << 10, 16 << 10},
	} {
		p := newPicker(t, ephemeral.Config{Low: c.low, High: c.high})
		before := measureLiveHeap()
		for i := range destinationCount {
			pickPort(t, p, makeDestination(i)) // so that a full search ends in the second cycle
			for range 2 {
				offerCount := 0
				p.Pick(local, makeDestination(i), func(uint16) (bool, error) { offerCount++; return offerCount == c.acceptedOffer, nil })
			}
		}
		bytesPerDestination := (measureLiveHeap() - before) / destinationCount
		assert.Greater(t, bytesPerDestination, c.minBytes-slack, c.name)
		assert.Less(t, bytesPerDestination, c.maxBytes+slack, c.name)
		runtime.KeepAlive(p)
	}
}
