package ephemeral

import "sync/atomic"

// A cursor selects one destination's sequence of ports, and counts the candidates taken from it.
type cursor struct {
	destination uint64 // the destination's hash under the key
	seed        uint64

	// counter is cycle*cycleUnit + the offset in that cycle, which is below the
	// range's domainSize. The cycle number wraps at 2^16.
	counter atomic.Uint32

	// block caches the counter's block, in at most 16 KiB. It is nil in the first cycle.
	block atomic.Pointer[block]
}

const cycleUnit = 1 << 16

// claimCounter increments the counter, and returns its previous value, which no other pick gets.
func (c *cursor) claimCounter(domainSize uint32) uint32 {
	for {
		counter := c.counter.Load()
		next := counter + 1
		if next%cycleUnit == domainSize {
			next += cycleUnit - domainSize
		}
		if c.counter.CompareAndSwap(counter, next) {
			return counter
		}
	}
}

// rewindCycle undoes a whole cycle of claims. Otherwise the search that made them would leave the
// counter at the same offset in another shuffle, where the next ports are often the most recently used.
func (c *cursor) rewindCycle() {
	c.counter.Add(^uint32(cycleUnit - 1))
	c.block.Store(nil)
}

// getBlock returns the block that contains counter, which must be past the first cycle.
// Concurrent picks may each compute the block, and get equal results.
func (c *cursor) getBlock(p *permutation, counter uint32) *block {
	b := c.block.Load()
	if b == nil || !b.contains(counter) {
		b = computeBlock(p, counter)
		c.block.Store(b)
	}
	return b
}
