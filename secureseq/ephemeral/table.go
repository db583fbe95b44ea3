package ephemeral

import (
	"math/bits"
	"sync/atomic"
)

// A table finds cursors by their destinations' hashes, by linear probing. Unlike a map, it
// can be read while one writer adds to it, and doesn't hash its keys again. Compared with maps under
// the mutex, it saves a quarter of a pick's time for a new destination, and 7 to 40% on two cores.
//
// A slot is 0, or holds a cursor's index plus 1, tagged with the top byte of its hash.
// So a failed lookup seldom dereferences a cursor, and stays in the processor's cache.
type table struct {
	slots   []atomic.Uint32 // the length is a power of two, and at least half are empty
	cursors []*cursor       // each is stored before its slot
	count   int             // only the writer reads it
}

const ordinalMask = 1<<24 - 1

func getTag(destination uint64) uint32 { return uint32(destination>>32) &^ ordinalMask }

// newTable returns a table of the given cursors, with at least the given capacity.
func newTable(capacity int, cursors []*cursor) table {
	capacity = 1 << bits.Len(uint(max(capacity, 1)-1))
	t := table{slots: make([]atomic.Uint32, 2*capacity), cursors: make([]*cursor, capacity)}
	for _, c := range cursors {
		t.add(c)
	}
	return t
}

// get returns nil if destination has no cursor in the table.
func (t *table) get(destination uint64) *cursor {
	for i := uint(destination); len(t.slots) > 0; i++ {
		slot := t.slots[i&uint(len(t.slots)-1)].Load()
		if slot == 0 {
			break
		}
		if slot&^ordinalMask == getTag(destination) {
			if c := t.cursors[slot&ordinalMask-1]; c.destination == destination {
				return c
			}
		}
	}
	return nil
}

// add requires spare capacity, and a destination that isn't in the table.
func (t *table) add(c *cursor) {
	t.cursors[t.count] = c
	t.count++
	for i := uint(c.destination); ; i++ {
		if slot := &t.slots[i&uint(len(t.slots)-1)]; slot.Load() == 0 {
			slot.Store(getTag(c.destination) | uint32(t.count))
			return
		}
	}
}
