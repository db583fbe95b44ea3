package ephemeral

import (
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
)

// pickLinuxConnectPort searches as __inet_hash_connect does, from the destination's offset plus a counter.
// Success advances the counter past the chosen port. LinuxSimpleHash has one counter and no random gap.
func (p *Picker) pickLinuxConnectPort(s *sip.State, t message.Tuple, reserve func(uint16) (bool, error)) (uint16, error) {
	var offset uint64
	var index, start, gap uint32
	if p.algorithm == LinuxDoubleHash {
		offset = t.PortOffset(s, p.readClock())
		index = uint32(offset) & (p.tableSize - 1)
		start = message.CounterStart(s, index) + uint32(offset>>32)
	} else {
		start = t.StaticPortOffset(s)
	}

	// Advance by the minimum step now, so that concurrent picks start at different ports.
	st := p.state.Load()
	st.Lock()
	ports, delta := st.cache.Load().ports, st.counterDeltas[index]
	if p.algorithm == LinuxDoubleHash {
		gap = 2 * (message.CounterStep(s, offset, delta) % 8)
	}
	st.advanceCounter(index, gap+2)
	st.Unlock()

	port, distance, err := searchByParity(ports, (start+delta)%getEvenPortCount(ports)&^1, reserve)
	if err != nil || distance > gap {
		st.Lock()
		if err == nil {
			st.advanceCounter(index, distance-gap)
		} else if st.counterDeltas[index] == delta+gap+2 {
			st.advanceCounter(index, -(gap + 2))
		}
		st.Unlock()
	}
	return port, err
}

func (st *state) advanceCounter(index, increment uint32) {
	if st.counterDeltas == nil {
		st.counterDeltas = map[uint32]uint32{}
	}
	st.counterDeltas[index] += increment
}

// pickLinuxBindPort searches as inet_csk_find_open_port does.
func pickLinuxBindPort(ports portRange, random uint64, reserve func(uint16) (bool, error)) (uint16, error) {
	n := getEvenPortCount(ports)
	port, _, err := searchByParity(ports, (scaleHash(random, n)|1)%n, reserve)
	return port, err
}

// getEvenPortCount returns the size of the range as Linux counts it. So if the size is odd, each search misses one port.
func getEvenPortCount(ports portRange) uint32 { return max(ports.portCount()&^1, 1) }

// searchByParity steps by 2 from the port index start, and then from the adjacent
// index of the other parity. It returns the chosen port's distance from the start of its pass.
func searchByParity(ports portRange, start uint32, reserve func(uint16) (bool, error)) (port uint16, distance uint32, err error) {
	n := getEvenPortCount(ports)
	for pass := range min(n, 2) {
		for distance := uint32(0); distance < n; distance += 2 {
			index := (start ^ pass) + distance
			if index >= ports.portCount() {
				index -= n
			}
			if port, done, err := offerPort(ports.low+uint16(index), reserve); done {
				return port, distance, err
			}
		}
	}
	return 0, 0, ErrExhausted
}
