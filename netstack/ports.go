package netstack

import (
	"errors"
	"io"
	"sync"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

// A PortAllocator chooses one stack's ephemeral TCP ports. It is safe for concurrent use.
type PortAllocator struct {
	random       io.Reader
	clock        Clock
	getPortRange func() (low, high uint16)

	mu        sync.Mutex
	picker    *ephemeral.Picker
	low, high uint16 // the picker's range
}

// NewPortAllocator returns an allocator that calls getPortRange at every pick. It
// generates its key from random at the first pick. No checkpoint holds that key, so two
// restores of one checkpoint pick different ports.
func NewPortAllocator(random io.Reader, clock Clock, getPortRange func() (low, high uint16)) *PortAllocator {
	return &PortAllocator{random: random, clock: clock, getPortRange: getPortRange}
}

// Pick offers ports until tryReserve returns true, and returns that port. If tryReserve
// rejects every port, ok is false.
//
// Pick ignores t's local port. The zero Tuple stands for a socket that binds without connecting.
func (p *PortAllocator) Pick(t Tuple, tryReserve func(port uint16) bool) (port uint16, ok bool) {
	picker := p.getPicker()
	if picker == nil {
		return 0, false
	}
	reserve := func(port uint16) (bool, error) { return tryReserve(port), nil }
	port, err := picker.Pick(t.Local.Addr(), t.Remote, reserve)
	if errors.Is(err, secureseq.ErrInvalidAddress) || errors.Is(err, secureseq.ErrMixedFamilies) {
		port, err = picker.PickUnconnected(reserve) // t has no destination
	}
	return port, err == nil
}

// getPicker returns the picker, set to the stack's range, or nil if that range is empty.
func (p *PortAllocator) getPicker() *ephemeral.Picker {
	p.mu.Lock()
	defer p.mu.Unlock()

	// Read under the lock, or a slow caller could restore an outdated range.
	low, high := p.getPortRange()
	low = max(low, 1) // gVisor lets a range include 0, which is not a valid port
	if p.picker == nil {
		generator := secureseq.New(secureseq.Config{Key: generateKey(p.random), Now: p.clock.readTime})
		p.picker, _ = ephemeral.NewPicker(ephemeral.Config{Generator: generator}) // the defaults are valid
	}
	if low != p.low || high != p.high {
		if p.picker.SetRange(low, high) != nil {
			return nil
		}
		p.low, p.high = low, high
	}
	return p.picker
}
