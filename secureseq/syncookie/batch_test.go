package syncookie_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

type (
	syn4 = syncookie.SYN[secureseq.Tuple4]
	syn6 = syncookie.SYN[secureseq.Tuple6]
	ack4 = syncookie.ACK[secureseq.Tuple4]
	ack6 = syncookie.ACK[secureseq.Tuple6]
)

// familyMethods are a jar's methods for one address family.
type familyMethods[T secureseq.Tuple4 | secureseq.Tuple6] struct {
	*testJar
	makeCookie  func(T, uint32, uint16) (uint32, uint16)
	checkCookie func(T, uint32, uint32) (uint16, bool)
	makeBatch   func([]syncookie.Reply, []syncookie.SYN[T])
	checkBatch  func([]uint16, []syncookie.ACK[T])
}

func (j *testJar) bindIPv4() familyMethods[secureseq.Tuple4] {
	return familyMethods[secureseq.Tuple4]{j, j.Make4, j.Check4, j.MakeBatch4, j.CheckBatch4}
}

func (j *testJar) bindIPv6() familyMethods[secureseq.Tuple6] {
	return familyMethods[secureseq.Tuple6]{j, j.Make6, j.Check6, j.MakeBatch6, j.CheckBatch6}
}

// clientMSSValues select every entry of the MSS tables of both modes.
var clientMSSValues = [...]uint16{0, 216, 536, 1140, 1220, 1300, 1340, 1420, 1440, 1460, 8940}

func assignMSSValues[T secureseq.Tuple4 | secureseq.Tuple6](syns []syncookie.SYN[T]) []syncookie.SYN[T] {
	for i := range syns {
		syns[i].ClientMSS = clientMSSValues[i%len(clientMSSValues)]
	}
	return syns
}

// requireSameResults compares actual's batches and single calls with the single calls of expected,
// a jar with the same keys and time. The ACKs have every age and MSS, and some are spoofed.
func requireSameResults[T secureseq.Tuple4 | secureseq.Tuple6](t *testing.T, actual, expected familyMethods[T], syns []syncookie.SYN[T], acks []syncookie.ACK[T]) {
	replies, mssValues, now := make([]syncookie.Reply, len(syns)+1), make([]uint16, len(syns)+1), expected.ns
	actual.makeBatch(replies, syns)
	for i, s := range syns {
		cookie, mss := expected.makeCookie(s.Tuple, s.ClientSeq, s.ClientMSS)
		single, _ := actual.makeCookie(s.Tuple, s.ClientSeq, s.ClientMSS)
		if replies[i] != (syncookie.Reply{Cookie: cookie, MSS: mss}) || single != cookie {
			t.Fatalf("SYN %d of %d: got %v and %d, expected %d, %d", i, len(syns), replies[i], single, cookie, mss)
		}
		expected.ns = now + uint64(i%5-2)*minute
		cookie, _ = expected.makeCookie(s.Tuple, s.ClientSeq, clientMSSValues[i%len(clientMSSValues)])
		acks[i], expected.ns = syncookie.ACK[T]{Tuple: s.Tuple, ClientSeq: s.ClientSeq, Cookie: cookie + uint32(i%7/6)<<(i%32)}, now
	}
	actual.checkBatch(mssValues, acks)
	for i, a := range acks {
		if mss, _ := expected.checkCookie(a.Tuple, a.ClientSeq, a.Cookie); mssValues[i] != mss {
			t.Fatalf("ACK %d of %d: got %d, expected %d", i, len(acks), mssValues[i], mss)
		}
	}
	require.Zero(t, replies[len(syns)])
	require.Zero(t, mssValues[len(syns)])
}

func TestBatchesMatchSingleCallsAndStayInsideTheirSlices(t *testing.T) {
	lengths := []int{127, 128, 129, 130, 257, 1000}
	for n := range 70 {
		lengths = append(lengths, n)
	}
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		syns, acks, keys := testkit.NewGuard(t, 44_000), testkit.NewGuard(t, 44_000), testkit.NewRandom().Bytes(32)
		for _, linuxExact := range []bool{false, true} {
			const ns = 30_000_000*minute - second
			j, portable := newJar(b, keys, linuxExact, ns), newJar(testkit.Portable, keys, linuxExact, ns)
			for _, n := range lengths {
				for _, upper := range []bool{false, true} {
					requireSameResults(t, j.bindIPv4(), portable.bindIPv4(), assignMSSValues(testkit.SliceAtGuardPage[syn4](syns, n, upper)), testkit.SliceAtGuardPage[ack4](acks, n, upper))
					requireSameResults(t, j.bindIPv6(), portable.bindIPv6(), assignMSSValues(testkit.SliceAtGuardPage[syn6](syns, n, upper)), testkit.SliceAtGuardPage[ack6](acks, n, upper))
				}
			}
		}
	})
}

// Sixteen cookies of a segment are valid at once: one for each MSS in each of two minutes.
// No other value is accepted, so a guess succeeds 16 times in 2^32.
func TestValuesNearACookieAreRejected(t *testing.T) {
	const maxDistance = 1 << 16
	r := testkit.NewRandom()
	j := newJar(testkit.Backend(sip.Best), r.Bytes(32), false, 100*minute)
	acks, mssValues := make([]ack4, 2*maxDistance+1), make([]uint16, 2*maxDistance+1)
	for range 20 {
		tuple, seq := r.Tuple4(), r.Uint32()
		cookie, mss := j.Make4(tuple, seq, uint16(r.IntN(1500)))
		for i := range acks {
			acks[i] = ack4{Tuple: tuple, ClientSeq: seq, Cookie: cookie - maxDistance + uint32(i)}
		}
		j.CheckBatch4(mssValues, acks)
		require.Equal(t, mss, mssValues[maxDistance])
		for i, ack := range acks {
			if _, ok := j.Check4(tuple, seq, ack.Cookie); i != maxDistance && (ok || mssValues[i] != 0) {
				t.Fatalf("cookie%+d was accepted", i-maxDistance)
			}
		}
	}
}

func TestShortDestinationWritesNothing(t *testing.T) {
	var j syncookie.Jar
	replies, mssValues := make([]syncookie.Reply, 200), make([]uint16, 200)
	assert.PanicsWithValue(t, "syncookie: len(dst) = 199 is less than len(src) = 200", func() { j.MakeBatch4(replies[:199], make([]syn4, 200)) })
	assert.PanicsWithValue(t, "syncookie: len(mss) = 199 is less than len(src) = 200", func() { j.CheckBatch6(mssValues[:199], make([]ack6, 200)) })
	assert.Equal(t, make([]syncookie.Reply, 200), replies)
}

func TestJarDoesNotAllocate(t *testing.T) {
	j, r := syncookie.New(syncookie.Config{}), testkit.NewRandom()
	flows := []testkit.Flow{r.Flow(4), r.Flow(16)}
	testkit.AssertNoAllocation(t, 100, func() {
		j.Make4(secureseq.Tuple4{}, 1, 1)
		j.Check6(secureseq.Tuple6{}, 1, 1)
		for _, f := range flows {
			j.Make(f.Local, f.Remote, 1, 1)
			j.Check(f.Local, f.Remote, 1, 1)
		}
		j.MakeBatch4(make([]syncookie.Reply, 9), make([]syn4, 9))
		j.MakeBatch6(make([]syncookie.Reply, 9), make([]syn6, 9))
		j.CheckBatch4(make([]uint16, 9), make([]ack4, 9))
		j.CheckBatch6(make([]uint16, 9), make([]ack6, 9))
	})
}

func FuzzBackendsAgree(f *testing.F) {
	f.Add(testkit.NewRandom().Bytes(900), 59*second, false)
	f.Add(testkit.NewRandom().Bytes(200), uint64(1)<<63, true)
	f.Fuzz(func(t *testing.T, data []byte, ns uint64, linuxExact bool) {
		keys := make([]byte, 32)
		data = data[copy(keys, data):]
		v4, v6 := make([]syn4, len(data)/18), make([]syn6, len(data)/42)
		_, err4 := binary.Decode(data, binary.BigEndian, v4)
		_, err6 := binary.Decode(data, binary.BigEndian, v6)
		require.NoError(t, err4)
		require.NoError(t, err6)
		portable := newJar(testkit.Portable, keys, linuxExact, ns)
		for _, b := range sip.Backends {
			if b.Available() {
				j := newJar(testkit.Backend(b), keys, linuxExact, ns)
				requireSameResults(t, j.bindIPv4(), portable.bindIPv4(), v4, make([]ack4, len(v4)))
				requireSameResults(t, j.bindIPv6(), portable.bindIPv6(), v6, make([]ack6, len(v6)))
			}
		}
	})
}
