package ephemeral

import "slices"

// A portSearch offers each port of a range to one call's reserve, at most once.
type portSearch struct {
	permutation
	excludedPort uint16 // a port not to offer, or 0
}

// maxShortSearch is the number of candidates after which a search builds a [roundTable].
const maxShortSearch = 16

// runLength is the number of first-cycle indexes that a long search computes
// at a time, so that the processor can overlap their rounds.
const runLength = 16

// claimIndex returns the port index of c's next counter. Claiming a counter before offering its port lets
// concurrent picks divide the cycle, so that none offers a port that another has just used and released.
func (s *portSearch) claimIndex(c *cursor) uint16 {
	domainSize := s.ports.domainSize()
	counter := c.claimCounter(domainSize)
	if b := c.block.Load(); b != nil && b.contains(counter) { // getBlock's common case, without the call
		return b.getIndex(counter)
	}
	if counter < cycleUnit || domainSize <= blocksPerCycle { // a block of one index has nothing to shuffle
		return s.computeIndex(counter % cycleUnit)
	}
	return c.getBlock(&s.permutation, counter).getIndex(counter)
}

// searchCursor offers the ports of c's next counters. The caller has claimed one, and offered firstIndex.
func (s *portSearch) searchCursor(c *cursor, firstIndex uint16, reserve reserveFunc) (uint16, error) {
	offered := append(make([]uint16, 0, maxShortSearch), firstIndex)
	for range min(s.ports.domainSize(), maxShortSearch) - 1 {
		index := s.claimIndex(c)
		if slices.Contains(offered, index) {
			continue
		}
		offered = append(offered, index)
		if port, done, err := s.offerIndex(index, reserve); done {
			return port, err
		}
	}
	return s.finishCycle(c, offered, reserve)
}

// finishCycle continues searchCursor until it has claimed a cycle's worth of counters.
// It is a separate function because its stack frame is large.
func (s *portSearch) finishCycle(c *cursor, alreadyOffered []uint16, reserve reserveFunc) (uint16, error) {
	var offered indexSet
	for _, index := range alreadyOffered {
		offered.add(index)
	}
	var (
		table     roundTable // filled on first use, since later cycles don't need it
		tabulated bool
		run       [runLength]uint16
		current   block
	)
	domainSize := s.ports.domainSize()
	for range domainSize - min(domainSize, maxShortSearch) {
		counter := c.claimCounter(domainSize)
		switch {
		case current.contains(counter):
		case counter >= cycleUnit:
			current = *c.getBlock(&s.permutation, counter)
		default:
			if !tabulated {
				table.init(&s.permutation)
				tabulated = true
			}
			current = block{counter, run[:min(runLength, domainSize-counter)]}
			table.computeIndexes(current.indexes, counter)
		}
		if index := current.getIndex(counter); offered.add(index) {
			if port, done, err := s.offerIndex(index, reserve); done {
				return port, err
			}
		}
	}

	// Those counters span two shuffles, and concurrent picks may have claimed others between
	// them. So some ports haven't been offered, and ErrExhausted would be premature.
	c.rewindCycle()
	return s.searchFirstCycle(0, func(port uint16) (bool, error) {
		if !offered.add(port - s.ports.low) {
			return false, nil
		}
		return reserve(port)
	})
}

// searchUnconnected offers the ports in the first cycle's order, without a cursor.
func (s *portSearch) searchUnconnected(reserve reserveFunc) (uint16, error) {
	for counter := range min(s.ports.domainSize(), maxShortSearch) {
		if port, done, err := s.offerIndex(s.computeIndex(counter), reserve); done {
			return port, err
		}
	}
	return s.searchFirstCycle(maxShortSearch, reserve)
}

// searchFirstCycle offers the first cycle's ports, from firstCounter to the last.
func (s *portSearch) searchFirstCycle(firstCounter uint32, reserve reserveFunc) (uint16, error) {
	var table roundTable
	table.init(&s.permutation)
	var run [runLength]uint16
	for counter, domainSize := firstCounter, s.ports.domainSize(); counter < domainSize; counter += runLength {
		indexes := run[:min(runLength, domainSize-counter)]
		table.computeIndexes(indexes, counter)
		for _, index := range indexes {
			if port, done, err := s.offerIndex(index, reserve); done {
				return port, err
			}
		}
	}
	return 0, ErrExhausted
}

// offerIndex offers the port at index, unless it is excluded or outside the range.
func (s *portSearch) offerIndex(index uint16, reserve reserveFunc) (_ uint16, done bool, err error) {
	if !s.isCandidate(index) {
		return 0, false, nil
	}
	return offerPort(s.ports.low+index, reserve)
}

func (s *portSearch) isCandidate(index uint16) bool {
	return index <= s.ports.high-s.ports.low && s.ports.low+index != s.excludedPort
}

// An indexSet is a bitmap of port indexes.
type indexSet [1 << 16 / 32]uint32

// add reports whether index was absent.
func (set *indexSet) add(index uint16) bool {
	word, bit := &set[index/32], uint32(1)<<(index%32)
	absent := *word&bit == 0
	*word |= bit
	return absent
}
