package ephemeral

import (
	"math/bits"
	"slices"

	"github.com/netseq/netseq/internal/message"
)

// Each cycle after the first divides the first cycle's sequence into blocksPerCycle blocks,
// and shuffles each block anew. So one cycle doesn't predict the next. A port never leaves its
// block, so nearly all of the other blocks' ports are offered before it is offered again.
const blocksPerCycle = 8

// A block holds the port indexes of consecutive counters in one cycle. It is immutable once a cursor holds it.
type block struct {
	firstCounter uint32
	indexes      []uint16
}

func (b *block) contains(counter uint32) bool { return counter-b.firstCounter < uint32(len(b.indexes)) }

func (b *block) getIndex(counter uint32) uint16 { return b.indexes[counter-b.firstCounter] }

// maxWholeCycle is the largest domainSize whose blocks are computed and cached
// together, as one [block]. Each is too short to repay a [roundTable] of its own.
const maxWholeCycle = 512

// computeBlock returns the shuffled block that contains counter.
func computeBlock(p *permutation, counter uint32) *block {
	domainSize := p.ports.domainSize()
	blockSize := (domainSize + blocksPerCycle - 1) / blocksPerCycle
	cycle, blockNumber, length := counter/cycleUnit, counter%cycleUnit/blockSize, blockSize
	if domainSize <= maxWholeCycle {
		blockNumber, length = 0, domainSize
	}
	start := blockNumber * blockSize
	b := &block{cycle*cycleUnit + start, make([]uint16, min(length, domainSize-start))}

	var table roundTable
	table.init(p)
	table.computeIndexes(b.indexes, start)
	for indexes := range slices.Chunk(b.indexes, int(blockSize)) {
		shuffleIndexes(indexes, p, uint16(cycle), uint16(blockNumber))
		blockNumber++
	}
	return b
}

// shuffleIndexes is the Fisher-Yates shuffle, with randomness from the key.
func shuffleIndexes(indexes []uint16, p *permutation, cycle, blockNumber uint16) {
	var random message.ShuffleWords
	for first := 0; first < len(indexes); first += len(random) {
		count := min(len(random), len(indexes)-first)
		random.Fill(p.key, p.seed, cycle, blockNumber, first, count)
		for offset, word := range random[:count] {
			j := first + offset
			i, _ := bits.Mul32(word, uint32(j+1))
			indexes[j], indexes[i] = indexes[i], indexes[j]
		}
	}
}
