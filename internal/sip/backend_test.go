package sip_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/cpu"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// Every back end gives the same numbers, so no other test detects the selection of a slower one.
func TestKeysUseBestAvailableBackend(t *testing.T) {
	expected := sip.Portable
	switch x := cpu.X86; {
	case !clock.HasTSC: // purego, or not x86
	case x.HasAVX512VL && x.HasAVX512BW:
		expected = sip.AVX512
	case x.HasAVX2:
		expected = sip.AVX2
	case runtime.GOARCH == "amd64": // amd64 has no SSE kernel
	case x.HasSSSE3:
		expected = sip.SSSE3
	default:
		expected = sip.SSE2
	}
	for i, k := range []siphash.Key{
		siphash.NewKey(), siphash.KeyFromBytes([16]byte{}), siphash.NewKey().Derive(1),
		new(secureseq.Generator).Key(), new(syncookie.Jar).Keys()[1],
	} {
		assert.Equal(t, expected, sip.StateOf(sip.Key(k)).Backend(), "key %d", i)
	}
}
