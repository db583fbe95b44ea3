package syncookie

import "sync"

// generationCapacity is the number of cookies that a replayCache is certain to remember.
const generationCapacity = 1 << 16

// A replayCache remembers used cookies, in two generations. It is safe for
// concurrent use, and its zero value is empty.
//
// A cookie is identified by its whole 64-bit hash. The 28 bits that a
// segment carries would collide among clients that share an ISN.
type replayCache struct {
	mu                sync.Mutex
	current, previous generation
}

type generation struct {
	hashes        map[uint64]struct{}
	newestCounter uint32 // no cookie in hashes has a later counter
}

// lookUp reports whether a valid cookie is already used. If it isn't, and markUsed is set, it is from now on.
func (c *replayCache) lookUp(hash uint64, newestCounter uint32, markUsed bool) (used bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if used = c.current.contains(hash) || c.previous.contains(hash); !used && markUsed {
		c.insert(hash, newestCounter)
	}
	return used
}

func (c *replayCache) insert(hash uint64, newestCounter uint32) {
	c.previous.dropIfExpired(newestCounter)
	c.current.dropIfExpired(newestCounter)

	// Rotating early lets a generation expire under a steady load, so memory follows
	// the connection rate. But only a full generation may displace unexpired cookies.
	isNewPeriod := newestCounter > c.current.newestCounter
	if len(c.current.hashes) >= generationCapacity || isNewPeriod && c.previous.hashes == nil {
		c.previous, c.current = c.current, generation{}
	}
	if c.current.hashes == nil {
		c.current.hashes = map[uint64]struct{}{}
	}
	c.current.hashes[hash] = struct{}{}
	c.current.newestCounter = max(c.current.newestCounter, newestCounter) // the clock may have been read before another call's
}

func (g *generation) contains(hash uint64) bool {
	_, ok := g.hashes[hash]
	return ok
}

// dropIfExpired waits one period longer than the cookies are valid, since a concurrent
// call may have read an earlier time, and the wall clock may step back.
func (g *generation) dropIfExpired(newestCounter uint32) {
	if newestCounter > g.newestCounter+2 {
		*g = generation{}
	}
}
