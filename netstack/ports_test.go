package netstack_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/netstack"
)

func reserveAnyPort(uint16) bool { return true }

func newPortAllocator(seed byte, low, high uint16) *netstack.PortAllocator {
	random := iotest.OneByteReader(rand.NewChaCha8([32]byte{seed}))
	return netstack.NewPortAllocator(random, readZeroClock, func() (uint16, uint16) { return low, high })
}

func TestPortsFollowTheSecureRNG(t *testing.T) {
	pickPorts := func(seed byte) (picked [8]uint16) {
		p := newPortAllocator(seed, 16000, 65535)
		for i := range picked {
			picked[i], _ = p.Pick(tuple4, reserveAnyPort)
		}
		return picked
	}
	assert.Equal(t, pickPorts(1), pickPorts(1))
	assert.NotEqual(t, pickPorts(1), pickPorts(2))
}

func TestFailingSecureRNGPanics(t *testing.T) {
	p := netstack.NewPortAllocator(iotest.ErrReader(errors.New("no entropy")), readZeroClock, func() (uint16, uint16) { return 1, 2 })
	assert.PanicsWithValue(t, "netstack: reading the stack's SecureRNG: no entropy", func() { p.Pick(tuple4, reserveAnyPort) })
}

func TestNoPortRepeatsInTheFirstCycle(t *testing.T) {
	p := newPortAllocator(0, 1000, 1999)
	var picked sync.Map
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 200 {
				port, _ := p.Pick(tuple6, reserveAnyPort)
				_, isRepeated := picked.LoadOrStore(port, true)
				assert.False(t, isRepeated, port)
			}
		})
	}
	wg.Wait()
}

func TestPickFollowsThePortRange(t *testing.T) {
	var low, high uint16
	p := netstack.NewPortAllocator(rand.NewChaCha8([32]byte{}), readZeroClock, func() (uint16, uint16) { return low, high })
	for _, c := range []struct {
		low, high uint16
		expected  []uint16
	}{
		{100, 102, []uint16{100, 101, 102}},
		{0, 0, nil},
		{100, 102, []uint16{100, 101, 102}},
		{100, 101, []uint16{100, 101}},
		{0, 2, []uint16{1, 2}},
		{65535, 65535, []uint16{65535}},
	} {
		low, high = c.low, c.high
		var offered []uint16
		_, ok := p.Pick(tuple4, func(port uint16) bool {
			offered = append(offered, port)
			return false
		})
		assert.False(t, ok)
		assert.ElementsMatch(t, c.expected, offered)
	}
}

// To reuse a tuple from TIME-WAIT, gVisor's callback waits for another endpoint's lock.
func TestPickHoldsNoLockInTheCallback(t *testing.T) {
	p := newPortAllocator(0, 1000, 1999)
	var inner uint16
	outer, ok := p.Pick(tuple4, func(uint16) (ok bool) {
		inner, ok = p.Pick(tuple4, reserveAnyPort)
		return ok
	})
	assert.True(t, ok)
	assert.NotEqual(t, inner, outer)
}
