package secureseq_test

import (
	"net/netip"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

var timestampModes = []secureseq.TimestampMode{secureseq.TimestampsPerConnection, secureseq.TimestampsPerHost, secureseq.TimestampsOff}

func TestKnownAnswers(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, v := range testkit.ReadVectors(t, "siphash.csv", 128) {
			c := secureseq.Config{Key: b.Key([16]byte(v.Hex("key"))), Now: testkit.NewFixedClock(v.Uint("unix_ns"))}
			g, expected := secureseq.New(c), v.ExpectedNumbers()
			require.Equal(t, expected, v.Numbers(g), v.Fields)

			isn, err := g.TCP(v.Local, v.Remote)
			require.NoError(t, err)
			dccp, err := g.DCCP(v.Local, v.Remote)
			require.NoError(t, err)
			require.Equal(t, expected, testkit.Numbers{ISN: isn, DCCP: dccp, PortOffset: expected.PortOffset}, v.Fields)

			c.StaticPortOffsets, expected.PortOffset = true, v.Uint("static_port_offset")
			require.Equal(t, expected, v.Numbers(secureseq.New(c)), v.Fields)
		}
	})
}

func TestPacketsCapturedFromLinux(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, v := range testkit.ReadVectors(t, "wire.csv", 12) {
			seqAt := func(column string) uint32 {
				return v.Numbers(secureseq.New(secureseq.Config{Key: b.Key([16]byte(v.Hex("key"))), Now: testkit.NewFixedClock(v.Uint(column))})).Seq
			}
			first, last := seqAt("not_before_ns"), seqAt("not_after_ns")
			assert.LessOrEqual(t, uint32(v.Uint("tcp_seq"))-first, last-first, v.Fields)
			assert.Less(t, last-first, uint32(1<<20))
		}
	})
}

// computeExpected returns the reference's numbers for f.
func computeExpected(k reference.Key, f testkit.Flow, mode secureseq.TimestampMode, ns uint64) testkit.Numbers {
	var h, port uint64
	if f.Is4() {
		t := f.Tuple4()
		h, port = k.Flow4(&t), k.Port4(&t, ns)
	} else {
		t := f.Tuple6()
		h, port = k.Flow6(&t), k.Port6(&t, ns)
	}
	n := testkit.Numbers{ISN: reference.TCP(h, ns), DCCP: reference.DCCP(h, ns), PortOffset: port}
	switch mode {
	case secureseq.TimestampsPerHost:
		n.TSOffset = k.HostOffset(f.Local.Addr().AsSlice(), f.Remote.Addr().AsSlice())
	case secureseq.TimestampsOff:
		n.TSOffset = 0
	}
	return n
}

func TestAgainstReference(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		for i := range 3000 {
			key, ns, mode, f := r.Key(), r.Uint64(), timestampModes[i%3], r.Flow(4+i%2*12)
			g := secureseq.New(secureseq.Config{Key: b.Key(key), Now: testkit.NewFixedClock(ns), Timestamps: mode})
			require.Equal(t, computeExpected(reference.NewKey(key), f, mode, ns), f.Numbers(g))
		}
	})
}

func TestBuiltInClock(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		key := r.Key()
		g := secureseq.New(secureseq.Config{Key: b.Key(key)})
		for i := range 30_000 {
			f := r.Flow(4 + i%2*12)
			before := uint64(g.Now().UnixNano())
			actual := f.Numbers(g)
			after := uint64(g.Now().UnixNano())
			first, last := computeExpected(reference.NewKey(key), f, timestampModes[0], before), computeExpected(reference.NewKey(key), f, timestampModes[0], after)
			if actual.Seq-first.Seq > last.Seq-first.Seq || actual.TSOffset != first.TSOffset || (actual.DCCP-first.DCCP)%(1<<48) > after-before ||
				actual.PortOffset != first.PortOffset && actual.PortOffset != last.PortOffset {
				t.Fatalf("%v: got %v, expected between %v and %v", f, actual, first, last)
			}
		}
	})
}

func TestSeqIncrementsEvery64Nanoseconds(t *testing.T) {
	r := testkit.NewRandom()
	key := siphash.KeyFromBytes(r.Key())
	for _, f := range []testkit.Flow{r.Flow(4), r.Flow(16)} {
		numbersAt := func(ns int64) testkit.Numbers {
			return f.Numbers(secureseq.New(secureseq.Config{Key: key, Now: testkit.NewFixedClock(uint64(ns))}))
		}
		for _, boundary := range []int64{0, 1 << 32, 1 << 38, 1 << 48, -1 << 40} {
			start := numbersAt(boundary - 128)
			for ns := range int64(256) {
				n := numbersAt(boundary - 128 + ns)
				require.Equal(t, start.Seq+uint32(ns/64), n.Seq)
				require.Equal(t, (start.DCCP+uint64(ns))%(1<<48), n.DCCP)
				require.Equal(t, numbersAt(0).TSOffset, n.TSOffset, "a cookie's ACK must be able to recompute the offset")
			}
		}
		for _, extremeTime := range []time.Time{{}, time.Date(1969, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)} {
			g := secureseq.New(secureseq.Config{Key: key, Now: func() time.Time { return extremeTime }})
			first := f.Numbers(g)
			extremeTime = extremeTime.Add(64)
			assert.Equal(t, first.Seq+1, f.Numbers(g).Seq)
		}
	}
}

func TestTSOffsetDependsOnPortsOnlyPerConnection(t *testing.T) {
	r := testkit.NewRandom()
	key := siphash.KeyFromBytes(r.Key())
	incrementPort := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port()+1) }
	for _, f := range []testkit.Flow{r.Flow(4), r.Flow(16)} {
		for _, other := range []testkit.Flow{{Local: incrementPort(f.Local), Remote: f.Remote}, {Local: f.Local, Remote: incrementPort(f.Remote)}} {
			g := secureseq.New(secureseq.Config{Key: key})
			assert.NotEqual(t, f.Numbers(g).TSOffset, other.Numbers(g).TSOffset)
			g = secureseq.New(secureseq.Config{Key: key, Timestamps: secureseq.TimestampsPerHost})
			assert.Equal(t, f.Numbers(g).TSOffset, other.Numbers(g).TSOffset)
		}
	}
	assert.PanicsWithValue(t, "secureseq: Config.Timestamps = 3 is not a valid TimestampMode", func() { secureseq.New(secureseq.Config{Timestamps: 3}) })
}

func TestNetipForms(t *testing.T) {
	g, parse := secureseq.New(secureseq.Config{Now: testkit.NewFixedClock(5)}), netip.MustParseAddrPort
	for _, c := range [][4]string{
		{"[::ffff:192.0.2.1]:1", "[::ffff:192.0.2.2]:2", "192.0.2.1:1", "192.0.2.2:2"},
		{"192.0.2.1:1", "[::ffff:192.0.2.2%eth0]:2", "192.0.2.1:1", "192.0.2.2:2"},
		{"[fe80::1%eth0]:1", "[fe80::2%7]:2", "[fe80::1]:1", "[fe80::2]:2"},
	} {
		expected := testkit.Flow{Local: parse(c[2]), Remote: parse(c[3])}.Numbers(g)
		isn, err := g.TCP(parse(c[0]), parse(c[1]))
		require.NoError(t, err)
		assert.Equal(t, expected.ISN, isn)
		dccp, err := g.DCCP(parse(c[0]), parse(c[1]))
		require.NoError(t, err)
		assert.Equal(t, expected.DCCP, dccp)
	}
	for _, c := range testkit.InvalidFlows {
		_, err := g.TCP(c.Local, c.Remote)
		assert.ErrorIs(t, err, c.Err)
		_, err = g.DCCP(c.Local, c.Remote)
		assert.ErrorIs(t, err, c.Err)
	}
}

// packageFunctions is the package's functions as a generator.
type packageFunctions struct{}

func (packageFunctions) TCPSequenceNumber(t secureseq.Tuple4) secureseq.ISN {
	return secureseq.TCPSequenceNumber(t)
}
func (packageFunctions) TCPv6SequenceNumber(t secureseq.Tuple6) secureseq.ISN {
	return secureseq.TCPv6SequenceNumber(t)
}
func (packageFunctions) DCCPSequenceNumber(t secureseq.Tuple4) uint64 {
	return secureseq.DCCPSequenceNumber(t)
}
func (packageFunctions) DCCPv6SequenceNumber(t secureseq.Tuple6) uint64 {
	return secureseq.DCCPv6SequenceNumber(t)
}
func (packageFunctions) IPv4PortEphemeral(local, remote [4]byte, port uint16) uint64 {
	return secureseq.IPv4PortEphemeral(local, remote, port)
}
func (packageFunctions) IPv6PortEphemeral(local, remote [16]byte, port uint16) uint64 {
	return secureseq.IPv6PortEphemeral(local, remote, port)
}

func TestPackageLevelUsesDefault(t *testing.T) {
	r := testkit.NewRandom()
	for _, f := range []testkit.Flow{r.Flow(4), r.Flow(16)} {
		first, actual := f.Numbers(secureseq.Default()), f.Numbers(packageFunctions{})
		isn, err := secureseq.TCP(f.Local, f.Remote)
		require.NoError(t, err)
		dccp, err := secureseq.DCCP(f.Local, f.Remote)
		require.NoError(t, err)
		last := f.Numbers(secureseq.Default())

		assert.Equal(t, []uint32{first.TSOffset, first.TSOffset}, []uint32{actual.TSOffset, isn.TSOffset})
		assert.Contains(t, []uint64{first.PortOffset, last.PortOffset}, actual.PortOffset)
		for _, seq := range []uint64{actual.DCCP, dccp} {
			assert.LessOrEqual(t, (seq-first.DCCP)%(1<<48), (last.DCCP-first.DCCP)%(1<<48))
		}
	}
}

func TestNoAllocation(t *testing.T) {
	r := testkit.NewRandom()
	for _, mode := range timestampModes {
		g, flows := secureseq.New(secureseq.Config{Timestamps: mode}), []testkit.Flow{r.Flow(4), r.Flow(16)}
		testkit.AssertNoAllocation(t, 1000, func() {
			for _, f := range flows {
				f.Numbers(g)
				g.TCP(f.Local, f.Remote)
				g.DCCP(f.Local, f.Remote)
			}
			var dst [21]secureseq.ISN
			g.TCPSequenceNumbers(dst[:], make([]secureseq.Tuple4, 21))
			g.TCPv6SequenceNumbers(dst[:], make([]secureseq.Tuple6, 21))
		})
	}
}

func TestGeneratorSize(t *testing.T) {
	assert.LessOrEqual(t, int(unsafe.Sizeof(secureseq.Generator{})+unsafe.Sizeof(sip.State{})), 256)
}
