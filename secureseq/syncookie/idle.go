package syncookie

import "sync/atomic"

// An idleDetector remembers the counter of the latest cookie. While no cookie
// can be valid, an ACK can only be a guess. The zero value has seen no cookie.
type idleDetector struct {
	latestCounter atomic.Uint32 // with validBit set
}

// validBit distinguishes counter 0 from no cookie. No counter reaches this bit.
const validBit = 1 << 31

// isActive reports whether the latest cookie is valid, which it is at the ages 0 and 1.
// Its age appears as -1 if [idleDetector.recordCookie] kept the next counter.
func (d *idleDetector) isActive(newestCounter uint32) bool {
	age := int32((newestCounter | validBit) - d.latestCounter.Load())
	return -1 <= age && age <= 1
}

// recordCookie writes only once a period, so cores that make cookies don't contend. It
// keeps counter+1, since a call that read the clock later may have stored that.
func (d *idleDetector) recordCookie(counter uint32) {
	for {
		latest := d.latestCounter.Load()
		if ahead := latest - (counter | validBit); ahead <= 1 || d.latestCounter.CompareAndSwap(latest, counter|validBit) {
			return
		}
	}
}

// reset must precede the change to a new key. In the other order it could forget a cookie made under that key.
func (d *idleDetector) reset() { d.latestCounter.Store(0) }
