package ephemeral

// rotationPeriod is twice the maximum segment lifetime, which is the longest TIME-WAIT (RFC 9293), in nanoseconds.
const rotationPeriod = 4 * 60e9

// A cursorCache holds the cursors of recently dialled destinations, for one range.
// It evicts by age alone. Evicting by hash collision would show a server which
// destinations collide, and that fingerprints a device (CVE-2022-32296).
//
// Using a cursor adds it to current. Every rotationPeriod, previous is dropped and current
// becomes previous. Picks read the cache without the lock. So adding to current is the
// only mutation, and any other change makes a new cursorCache.
type cursorCache struct {
	ports             portRange
	current, previous table

	// nextRotation is a multiple of rotationPeriod, so that the time at which one
	// destination expires doesn't depend on when others were dialled.
	nextRotation uint64

	// restartCount counts the times that cursors were evicted early. It is added to seeds,
	// so that a destination doesn't repeat its ports even if the clock is stopped.
	restartCount uint32
}

// findCursor returns destination's cursor if it is in current and no rotation is due at ns, and nil otherwise.
func (cache *cursorCache) findCursor(destination, ns uint64) *cursor {
	if int64(ns-cache.nextRotation) >= 0 {
		return nil
	}
	return cache.current.get(destination)
}

// insertCursor adds destination's cursor to current, and creates it if necessary. The returned cache replaces the receiver.
func (cache *cursorCache) insertCursor(destination, ns uint64, tableSize uint32) (*cursorCache, *cursor) {
	switch overdue := int64(ns - cache.nextRotation); {
	case cache.current.count == 0 || overdue >= rotationPeriod:
		cache = &cursorCache{ports: cache.ports, nextRotation: getNextRotation(ns), restartCount: cache.restartCount}
	case overdue >= 0:
		cache = &cursorCache{ports: cache.ports, previous: cache.current, nextRotation: cache.nextRotation + rotationPeriod, restartCount: cache.restartCount}
	}
	c := cache.current.get(destination)
	if c != nil {
		return cache, c
	}
	if c = cache.previous.get(destination); c == nil {
		// A seed is only ever hashed under the key, so it needs to be distinct, but not random.
		c = &cursor{destination: destination, seed: destination + ns + uint64(cache.restartCount)}
	}
	switch cache.current.count {
	case getGenerationCapacity(tableSize):
		// Rotate early, and postpone the next rotation, so that the cursors just used last a whole period.
		cache = &cursorCache{
			ports: cache.ports, current: newTable(cache.current.count, nil), previous: cache.current,
			nextRotation: getNextRotation(ns) + rotationPeriod, restartCount: cache.restartCount + 1,
		}
	case len(cache.current.cursors):
		grown := *cache
		grown.current = newTable(2*cache.current.count, cache.current.cursors)
		cache = &grown
	}
	cache.current.add(c)
	return cache, c
}

func getNextRotation(ns uint64) uint64 { return ns - ns%rotationPeriod + rotationPeriod }

// getGenerationCapacity returns the maximum number of cursors in current, and in previous.
func getGenerationCapacity(tableSize uint32) int { return int(tableSize+1) / 2 }
