package ephemeral_test

import (
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/siphash"
)

const defaultLow, defaultPortCount = 32768, 28232

var (
	key    = [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	local  = netip.MustParseAddr("192.0.2.1")
	remote = netip.MustParseAddrPort("198.51.100.2:443")
)

type reserveFunc = func(uint16) (bool, error)

func acceptPort(uint16) (bool, error) { return true, nil }

func newGeneratorAt(ns uint64) *secureseq.Generator {
	return secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes(key), Now: testkit.NewFixedClock(ns)})
}

func newGeneratorOnBackend(b testkit.Backend) *secureseq.Generator {
	return secureseq.New(secureseq.Config{Key: b.Key(key), Now: testkit.NewFixedClock(0)})
}

func newPicker(t *testing.T, c ephemeral.Config) *ephemeral.Picker {
	if c.Generator == nil {
		c.Generator = newGeneratorAt(0)
	}
	p, err := ephemeral.NewPicker(c)
	require.NoError(t, err)
	return p
}

func pickPort(t *testing.T, p *ephemeral.Picker, to netip.AddrPort) uint16 {
	port, err := p.Pick(local, to, acceptPort)
	require.NoError(t, err)
	return port
}

func getPickFuncs(p *ephemeral.Picker) []func(reserveFunc) (uint16, error) {
	return []func(reserveFunc) (uint16, error){
		func(r reserveFunc) (uint16, error) { return p.Pick(local, remote, r) }, p.PickUnconnected,
	}
}

func runForEachAlgorithm(t *testing.T, test func(t *testing.T, a ephemeral.Algorithm)) {
	for _, a := range algorithms {
		t.Run(a.String(), func(t *testing.T) { test(t, a) })
	}
}

var algorithms = []ephemeral.Algorithm{ephemeral.PerDestination, ephemeral.LinuxDoubleHash, ephemeral.LinuxSimpleHash}

// newGeneratorWithClock returns a generator whose clock reads *ns.
func newGeneratorWithClock(ns *uint64) *secureseq.Generator {
	return secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes(key), Now: func() time.Time { return time.Unix(0, int64(*ns)) }})
}

// makeDestination returns the nth of many destinations, none of which is remote.
func makeDestination(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 443)
}

func pickPorts(t *testing.T, p *ephemeral.Picker, to netip.AddrPort, n int) []uint16 {
	ports := make([]uint16, n)
	for i := range ports {
		ports[i] = pickPort(t, p, to)
	}
	return ports
}

// collectOffers refuses every port, and returns them in the order offered.
func collectOffers(t *testing.T, pick func(reserveFunc) (uint16, error)) (offered []uint16) {
	port, err := pick(func(port uint16) (bool, error) { offered = append(offered, port); return false, nil })
	require.ErrorIs(t, err, ephemeral.ErrExhausted)
	require.Zero(t, port)
	return offered
}

func listPorts(low, high uint16) (ports []uint16) {
	for port := int(low); port <= int(high); port++ {
		ports = append(ports, uint16(port))
	}
	return ports
}

func sortPorts(ports []uint16) []uint16 { return slices.Sorted(slices.Values(ports)) }

func marshalPicker(t *testing.T, p *ephemeral.Picker) []byte {
	b, err := p.MarshalBinary()
	assert.NoError(t, err)
	return b
}

func TestEveryPortOnceThenExhausted(t *testing.T) {
	ranges := [][2]uint16{{65535, 65535}, {65001, 65535}, {1, 65535}, {2, 65535}, {defaultLow, defaultLow + defaultPortCount - 1}}
	for n := range uint16(150) {
		ranges = append(ranges, [2]uint16{1000, 1000 + n})
	}
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for _, r := range ranges {
			for _, pick := range getPickFuncs(newPicker(t, ephemeral.Config{Algorithm: a, Low: r[0], High: r[1]})) {
				expected, actual := listPorts(r[0], r[1]), sortPorts(collectOffers(t, pick))
				if a != ephemeral.PerDestination && len(expected) > 1 && len(expected)%2 == 1 { // Linux omits the first or the last port
					expected = expected[min(actual[0]-r[0], 1):][:len(expected)-1]
				}
				require.True(t, slices.Equal(expected, actual), "range %v", r)
			}
		}
	})
}

func TestDefaultRange(t *testing.T) {
	p := newPicker(t, ephemeral.Config{})
	assert.True(t, slices.Equal(listPorts(32768, 60999), sortPorts(collectOffers(t, getPickFuncs(p)[0]))))
}

func TestInvalidInput(t *testing.T) {
	for c, expected := range map[ephemeral.Config]string{
		{High: 9}: "Low = 0 with High = 9", {Low: 9}: "Low = 9 is greater than High = 0",
		{Low: 9, High: 8}: "Low = 9 is greater than High = 8", {Algorithm: 3}: "unknown Algorithm(3)",
		{TableSize: 3}: "TableSize = 3 is not a power of two", {TableSize: -8}: "power of two", {TableSize: 1 << 30}: "power of two",
	} {
		_, err := ephemeral.NewPicker(c)
		assert.ErrorContains(t, err, expected)
	}
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for _, c := range testkit.InvalidFlows {
			_, err := newPicker(t, ephemeral.Config{Algorithm: a}).Pick(c.Local.Addr(), c.Remote, nil)
			assert.ErrorIs(t, err, c.Err)
		}
	})
}

func TestZeroPicker(t *testing.T) {
	const expected = "ephemeral: use of uninitialized Picker; call NewPicker"
	var p ephemeral.Picker
	for _, pick := range getPickFuncs(&p) {
		assert.PanicsWithValue(t, expected, func() { pick(acceptPort) })
	}
	assert.PanicsWithValue(t, expected, func() { p.SetRange(1, 2) })
	_, err := p.MarshalBinary()
	assert.EqualError(t, err, expected)
	assert.EqualError(t, p.UnmarshalBinary(nil), expected)
}

func TestEveryTableSize(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for tableSize := 1; tableSize <= 1<<24; tableSize *= 2 {
			p := newPicker(t, ephemeral.Config{Algorithm: a, TableSize: tableSize})
			assert.Len(t, slices.Compact(sortPorts(pickPorts(t, p, remote, 50))), 50)
		}
	})
}

func TestMappedAddressIsIPv4(t *testing.T) {
	mapped := netip.MustParseAddrPort("[::ffff:198.51.100.2]:443")
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		c := ephemeral.Config{Algorithm: a}
		p := newPicker(t, c)
		assert.Equal(t, pickPorts(t, newPicker(t, c), remote, 2), []uint16{pickPort(t, p, mapped), pickPort(t, p, remote)})
	})
}

func TestReserveErrorEndsTheSearch(t *testing.T) {
	reserveErr := errors.New("reserve failed")
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for _, pick := range getPickFuncs(newPicker(t, ephemeral.Config{Algorithm: a})) {
			for _, refusalCount := range []int{0, 3, 30} {
				callCount := 0
				port, err := pick(func(uint16) (bool, error) {
					if callCount++; callCount > refusalCount {
						return true, reserveErr
					}
					return false, nil
				})
				assert.Same(t, reserveErr, err)
				assert.Equal(t, [2]int{0, refusalCount + 1}, [2]int{int(port), callCount})
			}
		}
	})
}

func TestAgainstReference(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
			for _, r := range [][2]uint16{{defaultLow, defaultLow + defaultPortCount - 1}, {1, 65535}, {443, 443}, {1001, 1007}, {400, 499}} {
				compareWithReference(t, a, b, r[0], r[1])
			}
		})
	})
}

// compareWithReference checks each port offered, over days in which cursors are created and expire.
func compareWithReference(t *testing.T, a ephemeral.Algorithm, b testkit.Backend, low, high uint16) {
	const tableSize = 16
	r, model := testkit.NewRandom(), &reference.Picker{Key: reference.NewKey(key), Low: int(low), Size: int(high-low) + 1}
	ns := r.Uint64() >> 1
	p := newPicker(t, ephemeral.Config{Algorithm: a, Low: low, High: high, TableSize: tableSize, Generator: secureseq.New(secureseq.Config{
		Key: b.Key(key), Now: func() time.Time { return testkit.NewFixedClock(ns)() }, StaticPortOffsets: true,
	})})
	self := netip.AddrPortFrom(local, 443)
	flows := []testkit.Flow{r.Flow(4), r.Flow(16), r.Flow(4), r.Flow(16), {Local: self, Remote: self}}
	for range 400 {
		ns += r.Uint64N([]uint64{1e8, 1e8, 1e8, 1e8, 1e10, 1e10, 2e11, 6e11}[r.IntN(8)])
		f, refusalCount := flows[r.IntN(len(flows))], r.IntN([]int{1, 4, 12, 120}[r.IntN(4)])
		newRecorder := func(offered *[]uint16) reserveFunc {
			return func(port uint16) (bool, error) {
				*offered = append(*offered, port)
				return len(*offered) > refusalCount, nil
			}
		}
		var expected, actual []uint16
		expectedPort, expectedErr := pickFromReference(model, a, f, ns, tableSize, newRecorder(&expected))
		port, err := p.Pick(f.Local.Addr(), f.Remote, newRecorder(&actual))
		require.Equal(t, expected, actual)
		require.Equal(t, expectedPort, port)
		require.Equal(t, expectedErr == nil, err == nil)

		unconnected := model.LinuxBind
		if a == ephemeral.PerDestination {
			unconnected = model.Unconnected
		}
		expected, actual = nil, nil
		expectedPort, _ = unconnected(ns, newRecorder(&expected))
		port, _ = p.PickUnconnected(newRecorder(&actual))
		require.Equal(t, expected, actual)
		require.Equal(t, expectedPort, port)
	}
}

func pickFromReference(p *reference.Picker, a ephemeral.Algorithm, f testkit.Flow, ns uint64, tableSize uint32, reserve reserveFunc) (uint16, error) {
	switch {
	case a == ephemeral.PerDestination:
		return p.PerDestination(f.Local.Addr(), f.Remote, ns, reserve)
	case a == ephemeral.LinuxSimpleHash:
		return p.LinuxSimpleHash(f.Local.Addr(), f.Remote, reserve)
	case f.Is4():
		t := f.Tuple4()
		return p.LinuxDoubleHash(p.Key.Port4(&t, ns), tableSize, reserve)
	}
	t := f.Tuple6()
	return p.LinuxDoubleHash(p.Key.Port6(&t, ns), tableSize, reserve)
}

func TestConcurrentPicksShareNoPort(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		p := newPicker(t, ephemeral.Config{Algorithm: a})
		var useCounts [1 << 16]atomic.Int32
		testkit.RunConcurrently(8, func(int) {
			for range 200 { // too few to wrap
				// Each connection closes at once, so only the picker prevents the reuse of a port.
				port, err := p.Pick(local, remote, func(uint16) (bool, error) { runtime.Gosched(); return true, nil })
				assert.NoError(t, err)
				assert.EqualValues(t, 1, useCounts[port].Add(1))
			}
		})
	})
}

func TestReserveMayUseThePicker(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		p := newPicker(t, ephemeral.Config{Algorithm: a})
		var inner uint16
		outer, err := p.Pick(local, remote, func(uint16) (bool, error) {
			inner = pickPort(t, p, remote)
			return true, errors.Join(p.SetRange(1, 2), p.UnmarshalBinary(marshalPicker(t, p)))
		})
		require.NoError(t, err)
		assert.NotEqual(t, outer, inner)
	})
}

func TestSetRange(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		c := ephemeral.Config{Algorithm: a}
		p, control := newPicker(t, c), newPicker(t, c)
		require.Equal(t, pickPorts(t, control, remote, 5), pickPorts(t, p, remote, 5))
		assert.ErrorContains(t, p.SetRange(0, 9), "Low = 0 with High = 9")
		assert.ErrorContains(t, p.SetRange(9, 8), "Low = 9 is greater than High = 8")
		assert.NoError(t, p.SetRange(defaultLow, defaultLow+defaultPortCount-1))
		assert.NoError(t, p.SetRange(0, 0))
		assert.Equal(t, pickPorts(t, control, remote, 500), pickPorts(t, p, remote, 500), "none of those is a change")

		require.NoError(t, p.SetRange(1000, 1009))
		for _, pick := range getPickFuncs(p) {
			assert.Equal(t, listPorts(1000, 1009), sortPorts(collectOffers(t, pick)))
		}
		require.NoError(t, p.SetRange(0, 0))
		assert.NotEqual(t, pickPorts(t, newPicker(t, c), remote, 5), pickPorts(t, p, remote, 5), "the seed differs although the clock is fixed")
	})
}

func TestSetRangeAndCheckpointsWhilePicksRun(t *testing.T) {
	ranges := [2][2]uint16{{1000, 1019}, {2000, 2199}}
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		p := newPicker(t, ephemeral.Config{Algorithm: a, Low: 1000, High: 1019})
		testkit.RunConcurrently(4, func(goroutine int) {
			for i := range 200 {
				switch goroutine {
				case 0:
					assert.NoError(t, p.SetRange(ranges[i%2][0], ranges[i%2][1]))
				case 1:
					assert.NoError(t, p.UnmarshalBinary(marshalPicker(t, p)))
				default:
					var offered []uint16
					getPickFuncs(p)[i%2](func(port uint16) (bool, error) {
						if offered = append(offered, port); port%16 == 0 {
							runtime.Gosched()
						}
						return false, nil
					})
					r := ranges[offered[0]/2000]
					assert.Equal(t, listPorts(r[0], r[1]), sortPorts(offered))
				}
				runtime.Gosched()
			}
		})
	})
}

func TestKeyChanges(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		g := newGeneratorAt(0)
		p, control := newPicker(t, ephemeral.Config{Algorithm: a, Generator: g}), newPicker(t, ephemeral.Config{Algorithm: a})
		require.Equal(t, pickPorts(t, control, remote, 5), pickPorts(t, p, remote, 5))
		g.SetKey(siphash.KeyFromBytes(key))
		assert.Equal(t, pickPorts(t, control, remote, 5), pickPorts(t, p, remote, 5), "the same key again")
		g.SetKey(siphash.KeyFromBytes([16]byte{1}))
		assert.NotEqual(t, pickPorts(t, control, remote, 5), pickPorts(t, p, remote, 5))
	})
}

func TestKnownDestinationAllocatesNothing(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		p, v6 := newPicker(t, ephemeral.Config{Algorithm: a}), testkit.NewRandom().Flow(16)
		for _, offersPerPick := range []int{1, 3, 100} {
			testkit.AssertNoAllocation(t, 100, func() {
				callCount := 0
				reserve := func(uint16) (bool, error) { callCount++; return callCount%offersPerPick == 0, nil }
				p.Pick(local, remote, reserve)
				p.Pick(v6.Local.Addr(), v6.Remote, reserve)
				p.PickUnconnected(reserve)
			})
		}
	})
}
