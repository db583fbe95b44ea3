package syncookie_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

const second, minute = uint64(time.Second), uint64(time.Minute)

// A testJar has a clock that the test sets.
type testJar struct {
	*syncookie.Jar
	ns uint64
}

func newJar(b testkit.Backend, keys []byte, linuxExact bool, ns uint64) *testJar {
	j := &testJar{ns: ns}
	j.Jar = syncookie.New(syncookie.Config{
		Keys:       [2]siphash.Key{b.Key([16]byte(keys)), b.Key([16]byte(keys[16:]))},
		Now:        func() time.Time { return time.Unix(0, int64(j.ns)) },
		LinuxExact: linuxExact,
	})
	return j
}

func (j *testJar) makeCookie(f testkit.Flow, clientSeq uint32, clientMSS uint16) (uint32, uint16) {
	if f.Is4() {
		return j.Make4(f.Tuple4(), clientSeq, clientMSS)
	}
	return j.Make6(f.Tuple6(), clientSeq, clientMSS)
}

// checkCookie returns 0 if the cookie is invalid.
func (j *testJar) checkCookie(f testkit.Flow, clientSeq, cookie uint32) (mss uint16) {
	var ok bool
	if f.Is4() {
		mss, ok = j.Check4(f.Tuple4(), clientSeq, cookie)
	} else {
		mss, ok = j.Check6(f.Tuple6(), clientSeq, cookie)
	}
	if ok != (mss != 0) {
		panic(fmt.Sprintf("Check returned mss = %d with ok = %t", mss, ok))
	}
	return mss
}

func TestLinuxKnownAnswers(t *testing.T)   { checkKnownAnswers(t, "syncookie.csv", true) }
func TestDefaultKnownAnswers(t *testing.T) { checkKnownAnswers(t, "syncookie-default.csv", false) }

func checkKnownAnswers(t *testing.T, file string, linuxExact bool) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, v := range testkit.ReadVectors(t, file, 128) {
			j := newJar(b, v.Hex("keys"), linuxExact, v.Uint("unix_ns"))
			seq, clientMSS := uint32(v.Uint("client_seq")), uint16(v.Uint("client_mss"))
			expected := syncookie.Reply{Cookie: uint32(v.Uint("cookie")), MSS: uint16(v.Uint("mss"))}

			cookie, mss := j.makeCookie(v.Flow, seq, clientMSS)
			require.Equal(t, expected, syncookie.Reply{Cookie: cookie, MSS: mss}, v.Fields)
			require.Equal(t, expected.MSS, j.checkCookie(v.Flow, seq, cookie), v.Fields)

			cookie, mss, err := j.Make(v.Local, v.Remote, seq, clientMSS)
			require.NoError(t, err)
			require.Equal(t, expected, syncookie.Reply{Cookie: cookie, MSS: mss}, v.Fields)
			mss, ok, err := j.Check(v.Local, v.Remote, seq, cookie)
			require.NoError(t, err)
			require.True(t, ok && mss == expected.MSS, v.Fields)
		}
	})
}

// A referenceJar is a cookie formula from package reference.
type referenceJar interface {
	Make(m *reference.CookieMessage, clientSeq uint32, clientMSS uint16, ns uint64) (uint32, uint16)
	Check(m *reference.CookieMessage, clientSeq, cookie uint32, ns uint64) uint16
}

func newReferenceJar(keys []byte, linuxExact bool, f testkit.Flow) (referenceJar, *reference.CookieMessage) {
	m, first := new(reference.CookieMessage), reference.NewKey([16]byte(keys))
	jar, pack4, pack6 := referenceJar(new(reference.Jar(first))), m.Pack4, m.Pack6
	if linuxExact {
		jar, pack4, pack6 = &reference.LinuxJar{first, reference.NewKey([16]byte(keys[16:]))}, m.PackLinux4, m.PackLinux6
	}
	if f.Is4() {
		return jar, pack4(new(f.Tuple4()))
	}
	return jar, pack6(new(f.Tuple6()))
}

func TestAgainstReference(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		for i := range 4000 {
			keys, f, seq, clientMSS, linuxExact := r.Bytes(32), r.Flow(4+i%2*12), r.Uint32(), uint16(r.IntN(10_000)>>r.IntN(4)), i%4 >= 2
			j := newJar(b, keys, linuxExact, r.Uint64()/2)
			oracle, m := newReferenceJar(keys, linuxExact, f)
			expectedCookie, expectedMSS := oracle.Make(m, seq, clientMSS, j.ns)
			cookie, mss := j.makeCookie(f, seq, clientMSS)
			require.Equal(t, [2]uint32{expectedCookie, uint32(expectedMSS)}, [2]uint32{cookie, uint32(mss)})
			j.ns += r.Uint64N(4*minute) - minute
			for _, cookie := range []uint32{cookie, cookie + r.Uint32N(16) - 8} {
				require.Equal(t, oracle.Check(m, seq, cookie, j.ns), j.checkCookie(f, seq, cookie))
			}
		}
	})
}

func TestLifetime(t *testing.T) {
	r := testkit.NewRandom()
	keys := r.Bytes(32)
	for _, count := range []uint64{5, 255, 256, 257, 30_000_000} { // a cookie holds only its low bits
		for linuxExact, clockSkew := range map[bool]uint64{false: 2 * second, true: 0} {
			startTime, f := count*minute, r.Flow(4+12*r.IntN(2))
			cookie, _ := newJar(testkit.Portable, keys, linuxExact, startTime).makeCookie(f, 7, 1460)
			for ns, valid := range map[uint64]bool{
				startTime - clockSkew - 1:            false,
				startTime - clockSkew:                true,
				startTime - clockSkew + 2*minute - 1: true,
				startTime - clockSkew + 2*minute:     false,
				startTime + 2*minute + second:        false,
				startTime + 256*minute:               false,
			} {
				assert.Equal(t, valid, newJar(testkit.Portable, keys, linuxExact, ns).checkCookie(f, 7, cookie) != 0, "count %d, at %d", count, ns)
			}
		}
	}
}

// A cookie lasts at least 58 seconds, minus the offset of the checking host's clock.
func TestClocksTwoSecondsApart(t *testing.T) {
	keys := testkit.NewRandom().Bytes(32)
	for _, madeAt := range []uint64{startTime, startTime + 1, startTime + 58*second, startTime + minute - 1} {
		cookie, _ := newJar(testkit.Portable, keys, false, madeAt).makeCookie(flow4, 7, 1460)
		for _, otherClock := range []uint64{madeAt - 2*second, madeAt + 2*second} {
			for delay, valid := range map[uint64]bool{0: true, 56 * second: true, 2 * minute: false} {
				other := newJar(testkit.Portable, keys, false, otherClock+delay)
				assert.Equal(t, valid, other.checkCookie(flow4, 7, cookie) != 0, "made at %d, checked at %d", madeAt, other.ns)
			}
		}
	}
}

func TestCookieMadeJustBefore1970IsValid(t *testing.T) {
	j := newJar(testkit.Portable, knownKeys, false, math.MaxUint64)
	cookie, mss := j.makeCookie(flow4, 7, 1460)
	assert.Equal(t, mss, j.checkCookie(flow4, 7, cookie))
}

// countCorrelatedBits counts the pairs of a bit of one minute's cookie and a bit of a later
// minute's, among the top 28, that agree or differ more often than chance allows.
func countCorrelatedBits(linuxExact bool, interval uint64) (pairCount int) {
	const sampleCount = 2000
	r := testkit.NewRandom()
	earlier, later := newJar(testkit.Portable, knownKeys, linuxExact, startTime), newJar(testkit.Portable, knownKeys, linuxExact, startTime+interval)
	var mismatchCounts [28][28]int
	for i := range sampleCount {
		f, seq := r.Flow(4+i%2*12), r.Uint32()
		a, _ := earlier.makeCookie(f, seq, 1460)
		b, _ := later.makeCookie(f, seq, 1460)
		for x := range mismatchCounts {
			for y := range mismatchCounts[x] {
				mismatchCounts[x][y] += int((a>>(4+x) ^ b>>(4+y)) & 1)
			}
		}
	}
	for _, row := range mismatchCounts {
		for _, n := range row {
			if math.Abs(float64(n)-sampleCount/2) > 5*math.Sqrt(sampleCount)/2 {
				pairCount++
			}
		}
	}
	return pairCount
}

func TestCookiesOfDifferentMinutesAreUncorrelated(t *testing.T) {
	for _, interval := range []uint64{minute, 2 * minute, 256 * minute} {
		assert.Zero(t, countCorrelatedBits(false, interval), "%d minutes later", interval/minute)
		assert.NotZero(t, countCorrelatedBits(true, interval), "negative control: the top byte of Linux's cookie is correlated")
	}
}

func TestOnlyLinuxExactUsesTheSecondKey(t *testing.T) {
	otherFirst, otherSecond := slices.Concat(make([]byte, 16), knownKeys[16:]), slices.Concat(knownKeys[:16], make([]byte, 16))
	for _, linuxExact := range []bool{false, true} {
		cookie, _ := newJar(testkit.Portable, knownKeys, linuxExact, startTime).makeCookie(flow4, 7, 1460)
		assert.Zero(t, newJar(testkit.Portable, otherFirst, linuxExact, startTime).checkCookie(flow4, 7, cookie))
		assert.Equal(t, linuxExact, newJar(testkit.Portable, otherSecond, linuxExact, startTime).checkCookie(flow4, 7, cookie) == 0)

		c := syncookie.Config{Keys: [2]siphash.Key{siphash.NewKey()}, LinuxExact: linuxExact}
		maker, checker := &testJar{Jar: syncookie.New(c)}, &testJar{Jar: syncookie.New(c)}
		cookie, _ = maker.makeCookie(flow4, 7, 1460)
		assert.NotZero(t, checker.checkCookie(flow4, 7, cookie), "jars that were given only the first key")
		keys := maker.Keys()
		assert.False(t, keys[1].IsZero() || keys[1].Equal(keys[0]), "a caller may save both")
	}
}

// A simulation that supplies only Keys[0] must get the same cookies in every run.
func TestLinuxExactDerivesAMissingSecondKey(t *testing.T) {
	firstKey := newKnownKey()
	secondKey := firstKey.Derive(0).Bytes()
	config := syncookie.Config{Now: testkit.NewFixedClock(startTime), LinuxExact: true}
	fromSetKeys := syncookie.New(config)
	fromSetKeys.SetKeys([2]siphash.Key{firstKey})
	config.Keys[0] = firstKey
	for _, jar := range []*syncookie.Jar{syncookie.New(config), fromSetKeys} {
		for _, f := range bothFamilies {
			oracle, message := newReferenceJar(slices.Concat(knownKeys[:16], secondKey[:]), true, f)
			expected, _ := oracle.Make(message, 7, 1460, startTime)
			actual, _, err := jar.Make(f.Local, f.Remote, 7, 1460)
			require.NoError(t, err)
			assert.Equal(t, expected, actual)
		}
		assert.Equal(t, secondKey, jar.Keys()[1].Bytes())
	}
}

// The design accepts 16 wrong cookies in 2^32, so these 280,000 expect 0.001.
func TestAnyAlteredFieldIsRejected(t *testing.T) {
	r := testkit.NewRandom()
	j := newJar(testkit.Portable, r.Bytes(32), false, 100*minute)
	flipAddressBit := func(a netip.AddrPort) netip.AddrPort {
		b := a.Addr().AsSlice()
		b[r.IntN(len(b))] ^= 1 << r.IntN(8)
		addr, _ := netip.AddrFromSlice(b)
		return netip.AddrPortFrom(addr, a.Port())
	}
	flipPortBit := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr(), a.Port()^1<<r.IntN(16)) }
	for i := range 20_000 {
		f, seq := r.Flow(4+i%2*12), r.Uint32()
		cookie, mss := j.makeCookie(f, seq, uint16(r.IntN(10_000)))
		require.Equal(t, mss, j.checkCookie(f, seq, cookie))
		accepted := j.checkCookie(f, seq, r.Uint32()) | j.checkCookie(f, r.Uint32(), cookie)
		for _, d := range []uint32{1, 2, 3} {
			accepted |= j.checkCookie(f, seq+d, cookie) | j.checkCookie(f, seq-d, cookie) // the first bytes were lost
		}
		byteCount := 1 + r.Uint32N(1<<16) // a late segment, whose sequence and acknowledgment numbers have advanced equally
		accepted |= j.checkCookie(f, seq+byteCount, cookie+byteCount)
		for _, endpoints := range [][2]netip.AddrPort{
			{flipAddressBit(f.Local), f.Remote}, {f.Local, flipAddressBit(f.Remote)}, {flipPortBit(f.Local), f.Remote}, {f.Local, flipPortBit(f.Remote)}, {f.Remote, f.Local},
		} {
			accepted |= j.checkCookie(testkit.Flow{Local: endpoints[0], Remote: endpoints[1]}, seq, cookie)
		}
		require.Zero(t, accepted)
	}
}

// This is why the default departs from Linux.
func TestLinuxExactDecodesLostBytesAsASmallerMSS(t *testing.T) {
	r := testkit.NewRandom()
	j, f := newJar(testkit.Portable, r.Bytes(32), true, 0), r.Flow(4)
	cookie, _ := j.makeCookie(f, 1000, 1460)
	assert.EqualValues(t, 536, j.checkCookie(f, 1003, cookie))
}

func TestJarWithNetipAddresses(t *testing.T) {
	var j syncookie.Jar
	local, remote := netip.MustParseAddrPort("[::ffff:192.0.2.1]:80"), netip.MustParseAddrPort("198.51.100.2:5")
	cookie, mss, err := j.Make(local, remote, 1, 0)
	require.NoError(t, err)
	assert.EqualValues(t, 536, mss, "IPv4's default")
	_, ok := j.Check4(testkit.Flow{Local: local, Remote: remote}.Tuple4(), 1, cookie)
	assert.True(t, ok)
	for _, c := range testkit.InvalidFlows {
		_, _, err := j.Make(c.Local, c.Remote, 1, 1460)
		assert.ErrorIs(t, err, c.Err)
		_, ok, err := j.Check(c.Local, c.Remote, 1, 1)
		assert.ErrorIs(t, err, c.Err)
		assert.False(t, ok)
	}
}

func TestOptionsInTimestamps(t *testing.T) {
	for bits := range uint32(64) {
		o := syncookie.Options{HasWindowScale: bits&15 != 15, WindowScale: uint8(bits & 15 % 15), SACK: bits&16 != 0, ECN: bits&32 != 0}
		for now := uint32(1<<32 - 130); now != 130; now++ {
			ts := syncookie.EncodeTimestamp(now, o)
			require.Equal(t, bits, ts%64)
			require.Less(t, now-ts, uint32(64))
			require.Equal(t, o, syncookie.DecodeTimestamp(ts))
		}
	}
	for _, scale := range []uint8{15, 16, 255} {
		ts := syncookie.EncodeTimestamp(1000, syncookie.Options{HasWindowScale: true, WindowScale: scale})
		assert.Equal(t, syncookie.Options{HasWindowScale: true, WindowScale: 14}, syncookie.DecodeTimestamp(ts))
	}
}
