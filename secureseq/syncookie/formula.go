package syncookie

// Except under LinuxExact, a cookie is 28 bits of a hash, then the low 4 bits of its parameters:
//
//	params = 8*counter + mssIndex
//	cookie = hash(tuple, clientSeq, params)<<4 | params&15
//
// A Responder also hashes the option bits.
//
// The counter is the time in whole periods. Only two counters are valid at once. Their
// 16 params values are consecutive, so those 4 bits determine the whole value. Validation
// recovers params, computes the cookie again, and compares.
type cookieParams uint32

func packParams(counter, mssIndex uint32) cookieParams { return cookieParams(counter<<3 | mssIndex) }

// recoverParams returns the parameters that cookie must have, if its counter is newestCounter or the one before.
func recoverParams(cookie, newestCounter uint32) cookieParams {
	oldest := packParams(newestCounter-1, 0)
	return oldest + (cookieParams(cookie)-oldest)&15
}

func (p cookieParams) makeCookie(hash uint32) uint32 { return hash<<4 | uint32(p)&15 }

func (p cookieParams) mss() uint16 { return defaultMSSValues[p&7] }

// Periods and the skew are in nanoseconds.
const (
	jarPeriod       = 60e9    // as in Linux
	responderPeriod = 1 << 37 // 137.4 s, so that a cookie outlives the 128 s that gVisor guarantees

	// A counter is valid this long before its period begins, since the clock of the host that made the cookie may be ahead.
	maxClockSkew = 2e9
)

// A counter is the number of whole periods since 1970. Each divisor must be a
// constant where it is written, or a 32-bit build calls the runtime's slow division.
func getJarCounter(ns uint64) uint32       { return uint32(ns / jarPeriod) }
func getResponderCounter(ns uint64) uint32 { return uint32(ns / responderPeriod) }

// The newest valid counter is that of ns + maxClockSkew.
func getNewestJarCounter(ns uint64) uint32 { return uint32(addSkewAndHalve(ns) / (jarPeriod / 2)) }
func getNewestResponderCounter(ns uint64) uint32 {
	return uint32(addSkewAndHalve(ns) / (responderPeriod / 2))
}

// addSkewAndHalve halves each term, so that the sum can't overflow.
func addSkewAndHalve(ns uint64) uint64 { return ns/2 + maxClockSkew/2 }
