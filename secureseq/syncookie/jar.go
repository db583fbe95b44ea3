package syncookie

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/siphash"
)

// Config describes a [Jar]. The zero Config is the safe default.
type Config struct {
	// Keys are the secrets, which nothing else should use. A default jar uses only
	// the first, and a LinuxExact jar uses both. If Keys[0] is zero, the jar generates
	// random keys. If only Keys[1] is zero, it is Keys[0].Derive(0). Jars of one mode
	// that use the same keys accept each other's cookies.
	Keys [2]siphash.Key

	// Now is the clock. If it is nil, the jar follows the wall clock and its
	// corrections, so that it agrees with other hosts. That clock ignores a
	// testing/synctest bubble, so pass time.Now inside one.
	Now func() time.Time

	// LinuxExact selects the formula and MSS tables of Linux 6.1 and 6.12, for simulators
	// that model them. It can lose data. It mistakes a sequence number that is up to 3
	// too high for a smaller MSS, so a connection can open without its first bytes.
	// It also makes no allowance for another host's clock being ahead.
	LinuxExact bool
}

// A Jar makes and checks cookies that carry only the MSS, like Linux's
// cookie_v4_init_sequence, cookie_v4_check and their IPv6 counterparts. Use it for
// batches and for models of Linux. For a TCP stack, use a [Responder].
//
// A jar's cookie is valid for 58 to 118 seconds, and any number of times. A guess
// succeeds 16 times in 2^32, even for someone who has seen other cookies.
//
// A Jar is safe for concurrent use, and must not be copied. The zero Jar is ready,
// and generates its keys once, at first use.
type Jar struct {
	keys       secret.Holder
	clock      clock.Source
	linuxExact bool

	idle       idleDetector
	sharedKeys atomic.Bool // another jar may have the keys
	keysMutex  sync.Mutex  // keeps sharedKeys consistent with keys
}

// New returns a jar.
func New(c Config) *Jar {
	j := &Jar{clock: c.Now, linuxExact: c.LinuxExact}
	j.SetKeys(c.Keys)
	return j
}

// Keys returns the current keys, for a checkpoint or another host. From then on
// the jar checks ACKs even when it isn't [Jar.Active]. Neither key is zero.
func (j *Jar) Keys() [2]siphash.Key {
	j.keysMutex.Lock()
	defer j.keysMutex.Unlock()
	j.sharedKeys.Store(true)
	s := j.keys.Get()
	return [2]siphash.Key{siphash.Key(sip.KeyOf(&s[0])), siphash.Key(sip.KeyOf(&s[1]))}
}

// SetKeys replaces the keys, after which cookies made under the old ones are
// rejected. A zero key has the same meaning as in [Config].
// Each call or batch that runs meanwhile uses either the old keys or the new.
func (j *Jar) SetKeys(keys [2]siphash.Key) {
	j.keysMutex.Lock()
	defer j.keysMutex.Unlock()
	if !keys[0].IsZero() && keys[1].IsZero() {
		keys[1] = keys[0].Derive(0)
	}
	keysSupplied := !keys[0].IsZero()
	if !keysSupplied {
		// No cookie made so far is valid under a fresh key. Given keys may be the old ones.
		j.idle.reset()
	}
	j.sharedKeys.Store(keysSupplied)
	j.keys.Set(sip.StateOf(sip.Key(keys[0])), sip.StateOf(sip.Key(keys[1])))
}

// Rekey generates fresh random keys. Call it in each clone of a snapshot, which
// would otherwise repeat the others' cookies.
func (j *Jar) Rekey() { j.SetKeys([2]siphash.Key{}) }

// Active reports whether the jar has made a cookie that may still be valid.
//
// While it hasn't, an ACK can only be a blind guess, unless another jar has the
// same key. So a jar that generated its own key, and has never returned it from
// [Jar.Keys], rejects every ACK while it isn't Active.
//
// A jar with a shared key checks every ACK, since another host may have made the
// cookie. So does a LinuxExact jar. If no other host makes its cookies, skip
// Check while the jar isn't Active.
func (j *Jar) Active() bool {
	ns := j.clock.Wall()
	if j.linuxExact {
		return j.idle.isActive(getJarCounter(ns))
	}
	return j.idle.isActive(getNewestJarCounter(ns))
}

// mayAccept reports whether a default jar needs to validate an ACK.
func (j *Jar) mayAccept(newestCounter uint32) bool {
	return j.idle.isActive(newestCounter) || j.sharedKeys.Load()
}
