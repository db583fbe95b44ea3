// Package secureseq gives a network stack the numbers that Linux derives from a
// secret key in net/core/secure_seq.c. They are TCP's initial sequence numbers
// (RFC 9293) and timestamp offsets, DCCP's sequence numbers, and the offsets of
// ephemeral ports (RFC 6056). For the same key and clock reading, they equal
// those of little-endian Linux, on every architecture.
//
// The package-level functions use one key for the whole process, generated at
// first use. Give each stack or simulated host a [Generator] of its own.
package secureseq

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/siphash"
)

// A TimestampMode selects what [ISN.TSOffset] depends on.
type TimestampMode uint8

const (
	// TimestampsPerConnection gives each tuple its own offset, so timestamps
	// reveal nothing of other connections.
	TimestampsPerConnection TimestampMode = iota

	// TimestampsPerHost gives each pair of addresses one offset, as Linux did from
	// 4.11 to 6.19. That leaks source ports (CVE-2026-23247). It helps where a NAT gives
	// two of this host's connections the same port, and a server in TIME-WAIT refuses the second.
	TimestampsPerHost

	// TimestampsOff makes the offset 0.
	TimestampsOff
)

// Config describes a [Generator]. The zero Config is the safe default.
type Config struct {
	// Key is the secret. If it is zero, a random key is generated.
	Key siphash.Key

	// Now is the clock. If it is nil, the generator uses the built-in one: the
	// wall time at start-up plus the monotonic time since. The built-in clock
	// ignores a testing/synctest bubble, so pass time.Now inside one.
	Now func() time.Time

	// Timestamps selects what [ISN.TSOffset] depends on: by default, the whole tuple.
	Timestamps TimestampMode

	// StaticPortOffsets selects the port offsets of 2017, which have 32 bits and
	// never change. They let a device be tracked (CVE-2022-1012): use them only
	// to reproduce an old kernel.
	StaticPortOffsets bool
}

// A Generator derives numbers from one key and one clock. It is safe for
// concurrent use, and must not be copied.
//
// The zero Generator is ready, and generates its key once, at first use.
type Generator struct {
	key               secret.Holder
	clock             clock.Source
	timestamps        TimestampMode
	staticPortOffsets bool
}

func init() {
	clock.OfGenerator = func(g unsafe.Pointer) *clock.Source { return &(*Generator)(g).clock }
}

// New returns a generator. It panics if c.Timestamps is not a valid TimestampMode.
func New(c Config) *Generator {
	if c.Timestamps > TimestampsOff {
		panic(fmt.Sprintf("secureseq: Config.Timestamps = %d is not a valid TimestampMode", c.Timestamps))
	}
	g := &Generator{clock: c.Now, timestamps: c.Timestamps, staticPortOffsets: c.StaticPortOffsets}
	g.SetKey(c.Key)
	return g
}

// Key returns the current key, for a checkpoint.
func (g *Generator) Key() siphash.Key { return siphash.Key(sip.KeyOf(&g.key.Get()[0])) }

// SetKey replaces the key, to restore a checkpoint or rotate keys. As in
// [Config], the zero Key means a random one. Each call or batch that runs
// meanwhile uses either the old key or the new.
func (g *Generator) SetKey(k siphash.Key) { g.key.Set(sip.StateOf(sip.Key(k))) }

// Rekey generates a new random key. Call it in each clone of a snapshot, which
// would otherwise repeat the others' numbers.
func (g *Generator) Rekey() { g.SetKey(siphash.Key{}) }

// Now returns the generator's clock reading. With the built-in clock, it is never
// earlier than a reading that happened before it in any goroutine.
func (g *Generator) Now() time.Time { return time.Unix(0, int64(g.clock.NowOrdered())) }
