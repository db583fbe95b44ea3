package ephemeral_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/siphash"
)

// countSteps counts the distances from each port to the next, in the default range.
func countSteps(ports []uint16) map[int]int {
	counts := map[int]int{}
	for i, port := range ports[1:] {
		counts[(int(port)-int(ports[i])+defaultPortCount)%defaultPortCount]++
	}
	return counts
}

func countOddPorts(ports []uint16) (n int) {
	for _, port := range ports {
		n += int(port % 2)
	}
	return n
}

func TestLinuxDoubleHashStepsBy2To16(t *testing.T) {
	ports := pickPorts(t, newPicker(t, ephemeral.Config{Algorithm: ephemeral.LinuxDoubleHash}), remote, 16_001)
	assert.Zero(t, countOddPorts(ports))
	counts := countSteps(ports)
	require.Len(t, counts, 8)
	for step := 2; step <= 16; step += 2 {
		assert.InDelta(t, 2000, counts[step], 250)
	}
}

// The static offset is the one that the known answers from Linux pin.
func TestLinuxSimpleHashIsTheOffsetPlusOneSharedCounter(t *testing.T) {
	g := secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes(key), StaticPortOffsets: true})
	p, r := newPicker(t, ephemeral.Config{Algorithm: ephemeral.LinuxSimpleHash}), testkit.NewRandom()
	for dial := range uint32(100) {
		f := r.Flow(4 + int(dial%2)*12)
		port, err := p.Pick(f.Local.Addr(), f.Remote, acceptPort)
		require.NoError(t, err)
		require.EqualValues(t, defaultLow+(uint32(f.Numbers(g).PortOffset)+2*dial)%defaultPortCount&^1, port)
	}
}

func TestLinuxConnectAndBindPreferOppositeParities(t *testing.T) {
	for _, a := range algorithms[1:] {
		for _, first := range []uint16{1000, 1001} {
			for bind, pick := range getPickFuncs(newPicker(t, ephemeral.Config{Algorithm: a, Low: first, High: first + 99})) {
				assert.Equal(t, (int(first)+bind)%2*50, countOddPorts(collectOffers(t, pick)[:50]))
			}
		}
	}
}
