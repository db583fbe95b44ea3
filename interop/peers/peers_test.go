package main

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"gvisor.dev/gvisor/pkg/tcpip/faketime"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/netseq/netseq/internal/tooling/gobench"
)

func BenchmarkPeers(b *testing.B) { gobench.Run(b, newGroups()) }

// The linker doesn't check a linkname's signature, so this does.
func TestLinknameMatchesGVisorsSignature(t *testing.T) {
	clock, id := faketime.NewManualClock(), stack.TransportEndpointID{Local: netip.AddrPortFrom(netip.IPv4Unspecified(), 1)}
	first := generateSecureISN(id, clock, [16]byte{})
	assert.NotEqual(t, first, generateSecureISN(id, clock, [16]byte{15: 1}))
	clock.Advance(640 * time.Nanosecond)
	assert.Equal(t, first+10, generateSecureISN(id, clock, [16]byte{}))
}
