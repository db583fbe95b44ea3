// Package testkit holds the test helpers that several packages share.
package testkit

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

// A Backend makes keys that hash with one set of kernels.
type Backend sip.Backend

// Portable is the back end that is always available.
const Portable = Backend(sip.Portable)

// Key returns a key on that back end.
func (b Backend) Key(key [16]byte) siphash.Key {
	s := new(sip.State)
	s.Init(&key, sip.Backend(b))
	return siphash.Key(sip.KeyOf(s))
}

// RunOnEachBackend runs a parallel subtest for every back end, and skips those that can't run here.
func RunOnEachBackend(t *testing.T, test func(t *testing.T, b Backend)) {
	RunOnEachBackendSerially(t, func(t *testing.T, b Backend) {
		t.Parallel()
		test(t, b)
	})
}

// RunOnEachBackendSerially is [RunOnEachBackend] for tests that must run alone.
func RunOnEachBackendSerially(t *testing.T, test func(t *testing.T, b Backend)) {
	for _, b := range sip.Backends {
		t.Run(b.String(), func(t *testing.T) {
			if !b.Available() {
				t.Skip("not in this build, or not on this processor")
			}
			test(t, Backend(b))
		})
	}
}

// NewFixedClock returns a clock that always reads ns.
func NewFixedClock(ns uint64) func() time.Time {
	return func() time.Time { return time.Unix(0, int64(ns)) }
}

// A Random is a seeded source of inputs.
type Random struct{ *rand.Rand }

// NewRandom returns a source with a fixed seed.
func NewRandom() Random { return Random{rand.New(rand.NewPCG(2017, 1))} }

// Bytes returns n bytes.
func (r Random) Bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

// Key returns a key's bytes.
func (r Random) Key() [16]byte { return [16]byte(r.Bytes(16)) }

// Tuple4 returns a tuple.
func (r Random) Tuple4() secureseq.Tuple4 { return r.Flow(4).Tuple4() }

// Flow returns a flow whose addresses have size bytes.
func (r Random) Flow(size int) Flow {
	newEndpoint := func() netip.AddrPort {
		addr, _ := netip.AddrFromSlice(r.Bytes(size))
		return netip.AddrPortFrom(addr, uint16(r.Uint32()))
	}
	return Flow{Local: newEndpoint(), Remote: newEndpoint()}
}

var v4, v6, mapped = netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("[2001:db8::1]:1"), netip.MustParseAddrPort("[::ffff:192.0.2.1]:1")

// InvalidFlows are flows that every call that takes netip addresses must reject.
var InvalidFlows = []struct {
	Flow
	Err error
}{
	{Flow{}, secureseq.ErrInvalidAddress},
	{Flow{Local: v4}, secureseq.ErrInvalidAddress},
	{Flow{Remote: v6}, secureseq.ErrInvalidAddress},
	{Flow{Local: v4, Remote: v6}, secureseq.ErrMixedFamilies},
	{Flow{Local: v6, Remote: v4}, secureseq.ErrMixedFamilies},
	{Flow{Local: v6, Remote: mapped}, secureseq.ErrMixedFamilies},
}

// IsRequired reports whether NETSEQ_REQUIRE lists capability.
func IsRequired(capability string) bool {
	return strings.Contains(os.Getenv("NETSEQ_REQUIRE"), capability)
}

// RequireCapability skips the test if err, the result of probing for capability, is not nil.
// It fails instead if NETSEQ_REQUIRE lists capability, as it does in CI.
func RequireCapability(t *testing.T, capability string, err error) {
	t.Helper()
	if err != nil && IsRequired(capability) {
		t.Fatalf("%s is required: %v", capability, err)
	} else if err != nil {
		t.Skipf("needs %s: %v", capability, err)
	}
}
