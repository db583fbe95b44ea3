package reference

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"
	"sync"
)

// A Picker has a method for each algorithm, under one lock. Its table of cursors has no limit.
type Picker struct {
	Key       Key
	Low, Size int
	Rounds    int // 0 for the library's 8; fewer are a statistical test's negative control

	mu            sync.Mutex
	cursors       map[uint64]*cursor
	counters      map[uint32]uint32
	sharedCounter uint32
	callCount     uint64
	offered       []int // the current search's port indexes, kept to save an allocation
}

type cursor struct {
	seed, lastPeriod uint64
	cycle            uint16
	offset           int    // in the cycle
	blockID          [2]int // block's cycle and number
	block            []uint16
}

// Reserve is a picker's callback.
type Reserve = func(port uint16) (bool, error)

// ErrExhausted means that every port was refused.
var ErrExhausted = errors.New("no free port")

// PerDestination searches from the destination's cursor.
func (p *Picker) PerDestination(local netip.Addr, remote netip.AddrPort, ns uint64, reserve Reserve) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := appendEndpoints(make([]byte, 0, 40), local, remote)
	if local.Is6() {
		m = append(m, 0)
	}
	destination, period := p.Key.Hash(m), ns/240e9
	c := p.cursors[destination]
	if c == nil || period > c.lastPeriod+1 {
		c = &cursor{seed: destination + ns}
		if p.cursors == nil {
			p.cursors = map[uint64]*cursor{}
		}
		p.cursors[destination] = c
	}
	c.lastPeriod = period
	var selfConnectPort uint16
	if local == remote.Addr() {
		selfConnectPort = remote.Port()
	}
	return p.search(c, selfConnectPort, reserve)
}

// Unconnected tries a random port, and then the others from a new cursor.
func (p *Picker) Unconnected(ns uint64, reserve Reserve) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seed := p.hashNextCall(ns)
	first := uint16(p.Low + scaleHash(seed, p.Size))
	if ok, err := reserve(first); ok || err != nil {
		return first, err
	}
	return p.search(&cursor{seed: seed}, first, reserve)
}

// search offers the ports of the next a·b counters, and then any that those missed.
func (p *Picker) search(c *cursor, excludedPort uint16, reserve Reserve) (uint16, error) {
	a, b := p.computeModuli()
	startCycle, startOffset := c.cycle, c.offset
	p.offered = p.offered[:0]
	offer := func(index int, mayRepeat bool) (port uint16, done bool, err error) {
		port = uint16(p.Low + index)
		if index >= p.Size || port == excludedPort || mayRepeat && slices.Contains(p.offered, index) {
			return 0, false, nil
		}
		p.offered = append(p.offered, index)
		done, err = reserve(port)
		return port, done || err != nil, err
	}
	for range a * b {
		index, mayRepeat := p.getIndex(c, a, b), c.cycle != startCycle
		if c.offset++; c.offset == a*b {
			c.cycle, c.offset = c.cycle+1, 0
		}
		if port, done, err := offer(index, mayRepeat); done {
			return port, err
		}
	}
	c.cycle, c.offset = startCycle, startOffset
	for offset := range a * b {
		if port, done, err := offer(p.permute(c.seed, offset, a, b), true); done {
			return port, err
		}
	}
	return 0, ErrExhausted
}

// computeModuli returns the moduli of the Feistel halves.
func (p *Picker) computeModuli() (a, b int) {
	a = int(math.Ceil(math.Sqrt(float64(p.Size))))
	return a, (p.Size + a - 1) / a
}

// getIndex returns the port index at c's cycle and offset.
func (p *Picker) getIndex(c *cursor, a, b int) int {
	if c.cycle == 0 {
		return p.permute(c.seed, c.offset, a, b)
	}
	blockSize := (a*b + 7) / 8
	k := c.offset / blockSize
	if id := [2]int{int(c.cycle), k}; c.blockID != id {
		c.blockID, c.block = id, make([]uint16, min(blockSize, a*b-k*blockSize))
		var m [14]byte
		le.PutUint64(m[0:], c.seed%(1<<47))
		le.PutUint16(m[8:], c.cycle)
		le.PutUint16(m[10:], uint16(k))
		var hash uint64
		for j := range c.block {
			if j%2 == 0 {
				le.PutUint16(m[12:], uint16(j/2))
				hash = p.Key.Hash(m[:])
			}
			u := hash >> (j % 2 * 32) % (1 << 32)
			i := u * uint64(j+1) >> 32
			c.block[j] = c.block[i]
			c.block[i] = uint16(p.permute(c.seed, k*blockSize+j, a, b))
		}
	}
	return int(c.block[c.offset%blockSize])
}

// permute returns the first cycle's port index at offset.
func (p *Picker) permute(seed uint64, offset, a, b int) int {
	f := func(round, input, n int) int {
		m := [9]byte{byte(input/4*4 + round%4)}
		le.PutUint64(m[1:], seed%(1<<47)+uint64(round/4)<<47)
		return int(p.Key.Hash(m[:7])>>(input%4*16)&0xffff) * n / 65536
	}
	x, y := offset%a, offset/a
	for round := 0; round < cmp.Or(p.Rounds, 8); round += 2 {
		y = (y + f(round, x, b)) % b
		x = (x + f(round+1, y, a)) % a
	}
	return y*a + x
}

// LinuxSimpleHash is RFC 6056's algorithm 3, as Linux had it.
func (p *Picker) LinuxSimpleHash(local netip.Addr, remote netip.AddrPort, reserve Reserve) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := appendEndpoints(nil, local, remote)
	if local.Is4() {
		m = append(m, 0, 0)
	}
	start := int((p.sharedCounter+uint32(p.Key.Hash(m)))%uint32(p.getEvenSize())) / 2 * 2
	port, i, err := p.searchByParity(start, start+1, reserve)
	if err == nil {
		p.sharedCounter += i + 2
	}
	return port, err
}

// LinuxDoubleHash is algorithm 4, given the rotating port offset.
func (p *Picker) LinuxDoubleHash(offset uint64, tableSize uint32, reserve Reserve) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counters == nil {
		p.counters = map[uint32]uint32{}
	}
	index := uint32(offset) % tableSize
	counter := uint32(p.Key.Hash(le.AppendUint32(nil, index))) + p.counters[index]
	start := int((counter+uint32(offset>>32))%uint32(p.getEvenSize())) / 2 * 2
	port, i, err := p.searchByParity(start, start+1, reserve)
	if err == nil {
		random := uint32(p.Key.Hash(append(le.AppendUint32(le.AppendUint64(nil, offset), p.counters[index]), 0)) % 8)
		p.counters[index] += max(i, 2*random) + 2
	}
	return port, err
}

// LinuxBind is both Linux algorithms' search for a socket with no peer.
func (p *Picker) LinuxBind(ns uint64, reserve Reserve) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start := scaleHash(p.hashNextCall(ns), p.getEvenSize()) | 1
	port, _, err := p.searchByParity(start, start-1, reserve)
	return port, err
}

func (p *Picker) searchByParity(first, second int, reserve Reserve) (port uint16, i uint32, err error) {
	starts := []int{first, second}
	if p.Size == 1 {
		starts = []int{0}
	}
	for _, start := range starts {
		for i := 0; i < p.getEvenSize(); i += 2 {
			port := p.Low + start + i
			if port >= p.Low+p.Size {
				port -= p.getEvenSize()
			}
			if ok, err := reserve(uint16(port)); ok || err != nil {
				return uint16(port), uint32(i), err
			}
		}
	}
	return 0, 0, ErrExhausted
}

func (p *Picker) getEvenSize() int { return max(1, p.Size/2*2) }

func (p *Picker) hashNextCall(ns uint64) uint64 {
	var m [16]byte
	le.PutUint64(m[0:], ns)
	le.PutUint64(m[8:], p.callCount)
	p.callCount++
	return p.Key.Hash(m[:15])
}

// scaleHash returns hash × n / 2^64.
func scaleHash(hash uint64, n int) int {
	return int((hash>>32*uint64(n) + hash&math.MaxUint32*uint64(n)>>32) >> 32)
}

// appendEndpoints appends L R rp.
func appendEndpoints(m []byte, local netip.Addr, remote netip.AddrPort) []byte {
	return be.AppendUint16(append(append(m, local.AsSlice()...), remote.Addr().AsSlice()...), remote.Port())
}
