// Package ephemeral chooses the local port of an outgoing connection (RFC 6056).
//
// By default, each destination cycles through the ports in its own secret order, which
// is reshuffled in each cycle. A port is reused only after most of the range, so it seldom
// collides with a connection in the server's TIME-WAIT. One server learns nothing of another's ports.
// For simulators, the package also has two versions of Linux's __inet_hash_connect.
//
// All randomness comes from the generator's key, so the same key and clock give the same ports.
package ephemeral

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/secureseq"
)

// ErrExhausted means that reserve refused every port in the range.
var ErrExhausted = errors.New("ephemeral: no free port in the range")

// An Algorithm is a way to order the ports.
type Algorithm uint8

const (
	// PerDestination keeps a cursor for each recent destination, which is a local
	// address, a remote address and a remote port. A cursor offers every port once in
	// each cycle, and never connects a socket to itself.
	//
	// Each cycle after the first shuffles the ports within eighths of the first cycle's order.
	// So in a range of 1,000 ports or more, at least 85% of the range is offered before a port
	// is offered again. A server that has seen a whole cycle knows which eighth comes next,
	// but not its order. A cursor that has finished a cycle holds up to 16 KiB.
	//
	// A cursor lasts at least four minutes after its last use. It is evicted sooner if the
	// key or the range changes, or if more than TableSize/2 other destinations are dialled.
	PerDestination Algorithm = iota

	// LinuxDoubleHash models Linux since 5.18 (RFC 6056, algorithm 4): Pick prefers
	// the parity of the range's first port, in steps of 2 to 16, and jumps every
	// 10 seconds. Like Linux, it may choose a port that was just used.
	LinuxDoubleHash

	// LinuxSimpleHash equals Linux 4.11 to 5.11 (RFC 6056, algorithm 3). All
	// destinations share one counter, so each can tell how often others are dialled.
	LinuxSimpleHash
)

// String returns the constant's name.
func (a Algorithm) String() string {
	if a > LinuxSimpleHash {
		return fmt.Sprintf("Algorithm(%d)", uint8(a))
	}
	return [...]string{"PerDestination", "LinuxDoubleHash", "LinuxSimpleHash"}[a]
}

// Config describes a [Picker]. The zero Config is the safe default.
type Config struct {
	// Generator supplies the key and the clock. If it is nil, the picker uses
	// [secureseq.Default]. Its StaticPortOffsets has no effect here.
	Generator *secureseq.Generator

	// Algorithm orders the ports. All but the default are for modelling Linux.
	Algorithm Algorithm

	// Low and High are the first and the last port. If both are zero, the range
	// is Linux's, 32768 to 60999.
	Low, High uint16

	// TableSize is the maximum number of cursors that PerDestination keeps, or the number of
	// LinuxDoubleHash's counters: a power of two up to 2^24, or zero for 65536.
	// Only those in use are allocated.
	TableSize int
}

const maxTableSize = 1 << 24

// A Picker chooses ports. Make one with [NewPicker]. It is safe for concurrent use.
type Picker struct {
	generator       *secureseq.Generator
	clock           *clock.Source // the generator's
	algorithm       Algorithm
	tableSize       uint32
	configuredRange portRange

	// The pointer never changes. It is atomic because neither fmt nor reflection
	// can follow one, so seeds stay out of logs.
	state atomic.Pointer[state]
}

// state is the mutable part of a picker. A key change needs no invalidation: destinations
// hash differently under the new key, so the old cursors are unused until they expire.
type state struct {
	cache atomic.Pointer[cursorCache] // PerDestination's cursors, and the range for every algorithm

	// The mutex guards the fields below, and writes to cache. It is never held while reserve or the clock runs.
	sync.Mutex
	unconnectedCount uint64            // calls of PickUnconnected
	counterDeltas    map[uint32]uint32 // each of Linux's counters minus its initial value, by table index
}

// NewPicker returns a picker, or an error that names the invalid field of c.
func NewPicker(c Config) (*Picker, error) {
	ports, err := newRange(c.Low, c.High)
	tableSize := cmp.Or(c.TableSize, 65536)
	switch {
	case err != nil:
		return nil, err
	case c.Algorithm > LinuxSimpleHash:
		return nil, fmt.Errorf("ephemeral: unknown %v", c.Algorithm)
	case tableSize < 0 || tableSize > maxTableSize || bits.OnesCount(uint(tableSize)) != 1:
		return nil, fmt.Errorf("ephemeral: TableSize = %d is not a power of two from 1 to %d", tableSize, maxTableSize)
	}
	p := &Picker{generator: cmp.Or(c.Generator, secureseq.Default()), algorithm: c.Algorithm, tableSize: uint32(tableSize), configuredRange: ports}
	p.clock = clock.OfGenerator(unsafe.Pointer(p.generator))
	st := new(state)
	st.cache.Store(&cursorCache{ports: ports})
	p.state.Store(st)
	return p, nil
}

// SetRange changes the first and the last port, which mean what they do in
// [Config]. Picks that have begun finish in the old range. A new range restarts
// every cursor. Setting the same range again, or an invalid one, changes nothing.
func (p *Picker) SetRange(low, high uint16) error {
	ports, err := newRange(low, high)
	if err != nil {
		return err
	}
	st := p.loadState()
	st.Lock()
	defer st.Unlock()
	if old := st.cache.Load(); ports != old.ports {
		st.cache.Store(&cursorCache{ports: ports, restartCount: old.restartCount + 1})
	}
	return nil
}

// Pick offers ports for a connection from local to remote until reserve accepts
// one. Reserve must claim the whole tuple atomically and report whether it did.
// It sees each port at most once, and its error ends the search and is returned
// unwrapped. If it refuses them all, Pick returns [ErrExhausted]. No lock is held
// while it runs.
//
// Addresses are treated as [secureseq.Generator.TCP] treats them.
func (p *Picker) Pick(local netip.Addr, remote netip.AddrPort, reserve func(port uint16) (bool, error)) (uint16, error) {
	st := p.loadState()
	var buffer message.TupleBuffer
	localEndpoint := netip.AddrPortFrom(local, 0)
	t, err := buffer.Set(&localEndpoint, &remote)
	if err != nil {
		return 0, err
	}
	s := p.getKey()
	if p.algorithm != PerDestination {
		return p.pickLinuxConnectPort(s, t, reserve)
	}
	destination, ns := t.Destination(s), p.readClock()
	cache := st.cache.Load()
	c := cache.findCursor(destination, ns)
	if c == nil {
		st.Lock()
		old := st.cache.Load()
		if cache, c = old.insertCursor(destination, ns, p.tableSize); cache != old {
			st.cache.Store(cache)
		}
		st.Unlock()
	}
	var search portSearch // a composite literal is slower on 386
	search.key, search.seed, search.ports = s, c.seed, cache.ports
	if cache.ports.contains(remote.Port()) && mayBeSameHost(local, remote.Addr()) {
		search.excludedPort = remote.Port()
	}
	// The first port is usually free. Offering it here saves two calls, which are a tenth of a pick's time.
	index := search.claimIndex(c)
	if search.isCandidate(index) {
		if port, done, err := offerPort(search.ports.low+index, reserve); done {
			return port, err
		}
	}
	return search.searchCursor(c, index, reserve)
}

// mayBeSameHost counts an unspecified address as a match, since a stack may replace it with the other.
func mayBeSameHost(a, b netip.Addr) bool {
	a, b = a.Unmap().WithZone(""), b.Unmap().WithZone("")
	return a == b || a.IsUnspecified() || b.IsUnspecified()
}

// PickUnconnected is [Picker.Pick] for a socket that binds to port 0 and has no
// peer yet. Each call offers the ports in a new, unpredictable order (RFC 6056,
// algorithm 2). The Linux algorithms search as Linux's bind does instead: upwards
// from a random port, and first in the parity that Pick avoids. They don't model
// SO_REUSEADDR, with which Linux tries the lower half of the range first.
func (p *Picker) PickUnconnected(reserve func(port uint16) (bool, error)) (uint16, error) {
	st := p.loadState()
	s, ns := p.getKey(), p.readClock()

	st.Lock()
	ports, callNumber := st.cache.Load().ports, st.unconnectedCount
	st.unconnectedCount++
	st.Unlock()

	seed := message.Unconnected(s, ns, callNumber)
	if p.algorithm != PerDestination {
		return pickLinuxBindPort(ports, seed, reserve)
	}
	// The first port is usually free, so it is chosen without computing a permutation.
	firstPort := ports.low + uint16(scaleHash(seed, ports.portCount()))
	if port, done, err := offerPort(firstPort, reserve); done {
		return port, err
	}
	search := portSearch{permutation{s, seed, ports}, firstPort}
	return search.searchUnconnected(reserve)
}

// reserveFunc is the callback of [Picker.Pick].
type reserveFunc = func(port uint16) (bool, error)

// offerPort offers port to reserve. The search is done if reserve claims it or fails.
func offerPort(port uint16, reserve func(uint16) (bool, error)) (_ uint16, done bool, err error) {
	if done, err = reserve(port); err != nil {
		return 0, true, err
	}
	return port, done, nil
}

// scaleHash maps a hash to a number below n.
func scaleHash(hash uint64, n uint32) uint32 {
	high, _ := bits.Mul64(hash, uint64(n))
	return uint32(high)
}

const zeroPickerMessage = "ephemeral: use of uninitialized Picker; call NewPicker"

func (p *Picker) loadState() *state {
	st := p.state.Load()
	if st == nil {
		panic(zeroPickerMessage)
	}
	return st
}

func (p *Picker) getKey() *sip.State { return sip.StateOf(sip.Key(p.generator.Key())) }

// readClock omits the fence of [secureseq.Generator.Now], which is up to half
// of a pick's time. Nothing here needs readings to be ordered between goroutines.
func (p *Picker) readClock() uint64 { return p.clock.Now() }
