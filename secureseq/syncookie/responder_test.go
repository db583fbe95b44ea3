package syncookie_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

const (
	period      = uint64(1) << 37 // of a responder's counter, in nanoseconds
	periodStart = 13_000_000 * period
	clockSkew   = 2 * second // by which the host that made a cookie may be ahead

	// A cookie that was made at periodStart is valid from firstValidTime to lastValidTime.
	firstValidTime = periodStart - clockSkew
	lastValidTime  = firstValidTime + 2*period - 1

	serverScale = 5
	serverTSVal = 1_000_000
)

var (
	scale7SACK = syncookie.Options{HasWindowScale: true, WindowScale: 7, SACK: true}
	scale8SACK = syncookie.Options{HasWindowScale: true, WindowScale: 8, SACK: true}

	typicalSYN       = syncookie.SYNSegment{Seq: 1000, MSS: 1460, Options: scale7SACK, HasTimestamp: true}
	typicalHandshake = syncookie.Handshake{MSS: 1460, Options: scale7SACK, HasTimestamp: true}

	bothFamilies = []testkit.Flow{flow4, flow6}
)

// A testResponder has a clock that the test sets.
type testResponder struct {
	*syncookie.Responder
	ns uint64
}

func newResponder(key siphash.Key, sharedKey bool, ns uint64) *testResponder {
	r := &testResponder{ns: ns}
	r.Responder = syncookie.NewResponder(syncookie.ResponderConfig{
		Key: key, SharedKey: sharedKey, WindowScale: serverScale,
		Now: func() time.Time { return time.Unix(0, int64(r.ns)) },
	})
	return r
}

// newKnownKey returns a constant key, so that no test depends on a chance collision.
func newKnownKey() siphash.Key { return siphash.KeyFromBytes([16]byte(knownKeys)) }

// buildACK returns the final ACK of a client that sent syn and received synACK.
func buildACK(syn syncookie.SYNSegment, synACK syncookie.SYNACKSegment) syncookie.ACKSegment {
	return syncookie.ACKSegment{Seq: syn.Seq + 1, Ack: synACK.Seq + 1, HasTimestamp: synACK.HasTimestamp, TSEcr: synACK.TSVal}
}

// startHandshake answers syn, and returns the client's final ACK.
func (r *testResponder) startHandshake(t testing.TB, f testkit.Flow, syn syncookie.SYNSegment) syncookie.ACKSegment {
	synACK, err := r.AnswerSYN(f.Local, f.Remote, syn, serverTSVal)
	require.NoError(t, err)
	return buildACK(syn, synACK)
}

func (r *testResponder) validateACK(f testkit.Flow, ack syncookie.ACKSegment) error {
	_, err := r.ValidateACK(f.Local, f.Remote, ack)
	return err
}

func (r *testResponder) acceptACK(f testkit.Flow, ack syncookie.ACKSegment) error {
	_, err := r.AcceptACK(f.Local, f.Remote, ack)
	return err
}

// requireInvalid requires ErrInvalidCookie and a zero Handshake from both ValidateACK and AcceptACK.
func (r *testResponder) requireInvalid(t testing.TB, f testkit.Flow, ack syncookie.ACKSegment) {
	t.Helper()
	for _, check := range []ackMethod{r.ValidateACK, r.AcceptACK} {
		if handshake, err := check(f.Local, f.Remote, ack); err != syncookie.ErrInvalidCookie || handshake != (syncookie.Handshake{}) {
			t.Fatalf("ACK %+v of %v at %d ns: got %+v, %v; expected ErrInvalidCookie", ack, f, r.ns, handshake, err)
		}
	}
}

// An ackMethod is ValidateACK or AcceptACK.
type ackMethod func(local, remote netip.AddrPort, ack syncookie.ACKSegment) (syncookie.Handshake, error)

// decodeOptionBits is independent of [syncookie.DecodeTimestamp].
func decodeOptionBits(bits uint32) syncookie.Options {
	return syncookie.Options{HasWindowScale: bits&15 != 15, WindowScale: uint8(bits & 15 % 15), SACK: bits&16 != 0, ECN: bits&32 != 0}
}

// grantOptions returns the SYN-ACK's options for a client whose cookie retains clientOptions.
func grantOptions(clientOptions syncookie.Options) syncookie.Options {
	granted := clientOptions
	if granted.HasWindowScale {
		granted.WindowScale = serverScale
	}
	return granted
}

func toReferenceSYN(syn syncookie.SYNSegment) reference.SYN {
	return reference.SYN{Seq: syn.Seq, MSS: syn.MSS, Options: reference.TCPOptions(syn.Options), HasTimestamp: syn.HasTimestamp}
}

func TestResponderKnownAnswers(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, v := range testkit.ReadVectors(t, "syncookie-responder.csv", 192) {
			key, ns, tsVal := [16]byte(v.Hex("key")), v.Uint("unix_ns"), uint32(v.Uint("ts_val"))
			syn := syncookie.SYNSegment{
				Seq: uint32(v.Uint("client_seq")), MSS: uint16(v.Uint("client_mss")), HasTimestamp: v.Uint("has_timestamp") == 1,
				Options: syncookie.Options{
					HasWindowScale: v.Uint("has_window_scale") == 1, WindowScale: uint8(v.Uint("window_scale")),
					SACK: v.Uint("sack") == 1, ECN: v.Uint("ecn") == 1,
				},
			}
			options := decodeOptionBits(uint32(v.Uint("option_bits")))
			expected := reference.Answer{
				Cookie: uint32(v.Uint("cookie")), MSS: uint16(v.Uint("mss")), Options: reference.TCPOptions(options), TSVal: uint32(v.Uint("syn_ack_ts_val")),
			}
			oracle := reference.Responder(reference.NewKey(key))
			require.Equal(t, expected, oracle.AnswerSYN(v.Local, v.Remote, toReferenceSYN(syn), tsVal, ns), v.Fields)

			r := newResponder(b.Key(key), false, ns)
			synACK, err := r.AnswerSYN(v.Local, v.Remote, syn, tsVal)
			require.NoError(t, err)
			require.Equal(t, syncookie.SYNACKSegment{
				Seq: expected.Cookie, Options: grantOptions(options), HasTimestamp: syn.HasTimestamp, TSVal: expected.TSVal,
			}, synACK, v.Fields)
			handshake, err := r.AcceptACK(v.Local, v.Remote, buildACK(syn, synACK))
			require.NoError(t, err, v.Fields)
			require.Equal(t, syncookie.Handshake{MSS: expected.MSS, Options: options, HasTimestamp: syn.HasTimestamp}, handshake, v.Fields)
		}
	})
}

// A handshakeCase is a SYN, followed by an ACK that is delayed and altered. All values of its fields are valid.
type handshakeCase struct {
	Key           [16]byte
	Local, Remote [18]byte // an IPv6 address and a port
	IPv4          bool
	SYN           syncookie.SYNSegment
	TSVal         uint32
	Time          uint64
	DelayMillis   int32
	ACKMask       syncookie.ACKSegment // XORed into the correct ACK
}

// compareWithReference requires the reference's results for c, and reports whether the ACK was accepted.
func (c handshakeCase) compareWithReference(t *testing.T, b testkit.Backend) (accepted bool) {
	parseEndpoint := func(encoded [18]byte) netip.AddrPort {
		addr := netip.AddrFrom16([16]byte(encoded[:]))
		if c.IPv4 {
			addr = netip.AddrFrom4([4]byte(encoded[:]))
		}
		return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(encoded[16:]))
	}
	f := testkit.Flow{Local: parseEndpoint(c.Local), Remote: parseEndpoint(c.Remote)}
	r, oracle := newResponder(b.Key(c.Key), true, c.Time/4+1<<52), reference.Responder(reference.NewKey(c.Key)) // no delay overflows
	synACK, err := r.AnswerSYN(f.Local, f.Remote, c.SYN, c.TSVal)
	if f.Is4() != f.Remote.Addr().Unmap().Is4() { // only one address is IPv4-mapped
		require.Error(t, err)
		return false
	}
	require.NoError(t, err)
	answer := oracle.AnswerSYN(f.Local, f.Remote, toReferenceSYN(c.SYN), c.TSVal, r.ns)
	require.Equal(t, syncookie.SYNACKSegment{
		Seq: answer.Cookie, Options: grantOptions(syncookie.Options(answer.Options)), HasTimestamp: c.SYN.HasTimestamp, TSVal: answer.TSVal,
	}, synACK)

	r.ns += uint64(c.DelayMillis) * 1e6
	ack := buildACK(c.SYN, synACK)
	ack.Seq ^= c.ACKMask.Seq
	ack.Ack ^= c.ACKMask.Ack
	ack.TSEcr ^= c.ACKMask.TSEcr
	ack.HasTimestamp = ack.HasTimestamp != c.ACKMask.HasTimestamp
	mss, options := oracle.ValidateACK(f.Local, f.Remote, reference.ACK(ack), r.ns)
	if mss == 0 {
		r.requireInvalid(t, f, ack)
		return false
	}
	for _, expectedErr := range []error{nil, syncookie.ErrReplayedCookie} {
		for _, check := range []ackMethod{r.ValidateACK, r.AcceptACK} {
			handshake, err := check(f.Local, f.Remote, ack)
			require.Equal(t, expectedErr, err)
			require.Equal(t, syncookie.Handshake{MSS: mss, Options: syncookie.Options(options), HasTimestamp: ack.HasTimestamp}, handshake)
		}
	}
	return true
}

func generateHandshakeCase(random testkit.Random) handshakeCase {
	// Each field of the ACK is altered in one bit, with probability 1/8.
	generateMask := func() uint32 { return random.Uint32N(8) / 7 << random.IntN(32) }
	c := handshakeCase{
		Key: random.Key(), Local: [18]byte(random.Bytes(18)), Remote: [18]byte(random.Bytes(18)), IPv4: random.IntN(2) == 0,
		SYN: syncookie.SYNSegment{
			Seq: random.Uint32(), MSS: uint16(random.IntN(10_000) >> random.IntN(4)),
			Options: decodeOptionBits(random.Uint32()), HasTimestamp: random.IntN(2) == 0,
		},
		TSVal: random.Uint32(), Time: random.Uint64(), DelayMillis: random.Int32N(400_000) - 100_000,
		ACKMask: syncookie.ACKSegment{Seq: generateMask(), Ack: generateMask(), TSEcr: generateMask(), HasTimestamp: generateMask() != 0},
	}
	c.SYN.Options.WindowScale = []uint8{c.SYN.Options.WindowScale, 7, 8, uint8(random.Uint32())}[random.IntN(4)]
	return c
}

func TestResponderAgainstReference(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		random, acceptedCount := testkit.NewRandom(), 0
		for range 3000 {
			if generateHandshakeCase(random).compareWithReference(t, b) {
				acceptedCount++
			}
		}
		assert.InDelta(t, 1500, acceptedCount, 500, "both results must be frequent")
	})
}

func FuzzResponder(f *testing.F) {
	random := testkit.NewRandom()
	for range 16 {
		seed, err := binary.Append(nil, binary.BigEndian, generateHandshakeCase(random))
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c handshakeCase
		_, err := binary.Decode(slices.Concat(data, make([]byte, binary.Size(c))), binary.BigEndian, &c)
		require.NoError(t, err)
		c.compareWithReference(t, testkit.Backend(sip.Best))
	})
}

// For every SYN and every timestamp of the ACK, an accepted handshake has the options that the SYN-ACK granted.
func TestEveryCombinationOfOptions(t *testing.T) {
	retainedWithoutTimestamp := []syncookie.Options{{}, scale7SACK, scale8SACK}
	r := newResponder(newKnownKey(), false, periodStart)
	for _, f := range bothFamilies {
		for combination := range uint32(128) {
			syn := syncookie.SYNSegment{Seq: combination, MSS: 1460, Options: decodeOptionBits(combination), HasTimestamp: combination >= 64}
			retained := syn.Options
			if !syn.HasTimestamp {
				if retained.ECN = false; !slices.Contains(retainedWithoutTimestamp, retained) {
					retained = syncookie.Options{}
				}
			}
			synACK, err := r.AnswerSYN(f.Local, f.Remote, syn, serverTSVal)
			require.NoError(t, err)
			require.Equal(t, grantOptions(retained), synACK.Options, "%+v", syn)
			require.Equal(t, syn.HasTimestamp, synACK.HasTimestamp)

			requireResult := func(ack syncookie.ACKSegment, valid bool) {
				if !valid {
					r.requireInvalid(t, f, ack)
					return
				}
				handshake, err := r.ValidateACK(f.Local, f.Remote, ack)
				require.NoError(t, err, "SYN %+v, ACK %+v", syn, ack)
				require.Equal(t, syncookie.Handshake{MSS: 1460, Options: retained, HasTimestamp: ack.HasTimestamp}, handshake, "SYN %+v, ACK %+v", syn, ack)
			}
			ack := buildACK(syn, synACK)
			requireResult(ack, true)
			for tsEcr := uint32(math.MaxUint32 - 63); tsEcr != 64; tsEcr++ {
				ack.TSEcr, ack.HasTimestamp = tsEcr, true // altered
				requireResult(ack, decodeOptionBits(tsEcr) == retained)
				ack.HasTimestamp = false // removed, so TSEcr must be ignored
				requireResult(ack, slices.Contains(retainedWithoutTimestamp, retained))
			}
		}
	}
}

// PAWS would discard the connection's first segments if the SYN-ACK's timestamp were later than theirs.
func TestSYNACKTimestampIsAtMost63TicksEarly(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	for bits := range uint32(64) {
		syn := syncookie.SYNSegment{Options: decodeOptionBits(bits), HasTimestamp: true}
		for tsVal := uint32(math.MaxUint32 - 63); tsVal != 64; tsVal++ {
			synACK, err := r.AnswerSYN(flow4.Local, flow4.Remote, syn, tsVal)
			require.NoError(t, err)
			require.Less(t, tsVal-synACK.TSVal, uint32(64))
			require.Equal(t, bits, synACK.TSVal%64)
		}
	}
}

func TestSYNACKHasTheServersWindowScale(t *testing.T) {
	for scale := range uint8(15) {
		r := syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: scale})
		synACK, err := r.AnswerSYN(flow4.Local, flow4.Remote, typicalSYN, serverTSVal)
		require.NoError(t, err)
		assert.Equal(t, syncookie.Options{HasWindowScale: true, WindowScale: scale, SACK: true}, synACK.Options)
	}
	assert.PanicsWithValue(t, "syncookie: ResponderConfig.WindowScale = 15 exceeds 14", func() {
		syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: 15})
	})
}

func TestResponderLifetime(t *testing.T) {
	for _, offset := range []uint64{0, period} { // a cookie holds the counter's lowest bit
		for _, madeAt := range []uint64{periodStart, periodStart + period - 1} {
			for ns, valid := range map[uint64]bool{
				firstValidTime - period: false, firstValidTime - 1: false, firstValidTime: true, madeAt: true,
				madeAt + 135*second: true, lastValidTime: true, lastValidTime + 1: false, madeAt + 273*second: false,
				madeAt + 2*period: false, madeAt + 256*period: false,
			} {
				for i := range 8 {
					f, sharedKey, syn := bothFamilies[i%2], i&2 != 0, typicalSYN
					syn.HasTimestamp = i&4 != 0
					r := newResponder(newKnownKey(), sharedKey, madeAt+offset)
					ack := r.startHandshake(t, f, syn)
					if r.ns = ns + offset; valid {
						require.NoError(t, r.acceptACK(f, ack), "made at %d, checked at %d", madeAt+offset, r.ns)
						continue
					}
					r.requireInvalid(t, f, ack)
					r.startHandshake(t, f, syn) // so that the result doesn't come from the idle check
					r.requireInvalid(t, f, ack)
				}
			}
		}
	}
}

func TestResponderAtTheLimitsOfTheClock(t *testing.T) {
	for _, ns := range []uint64{0, math.MaxInt64, math.MaxInt64 + 1, math.MaxUint64} { // the last two are before 1970
		r := newResponder(newKnownKey(), false, ns)
		ack := r.startHandshake(t, flow4, typicalSYN)
		assert.NoError(t, r.acceptACK(flow4, ack), "at %d ns", ns)
		assert.ErrorIs(t, r.acceptACK(flow4, ack), syncookie.ErrReplayedCookie, "at %d ns", ns)
	}
}

func TestResponderInASynctestBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &testResponder{Responder: syncookie.NewResponder(syncookie.ResponderConfig{Key: newKnownKey(), Now: time.Now})}
		ack := r.startHandshake(t, flow4, typicalSYN)
		time.Sleep(135 * time.Second)
		require.NoError(t, r.validateACK(flow4, ack))
		time.Sleep(138 * time.Second)
		r.requireInvalid(t, flow4, ack)
	})
}

// If the first segments are lost, a later one must not open a connection that lacks their bytes.
func TestSegmentAfterLostFirstBytesIsRejected(t *testing.T) {
	for _, f := range bothFamilies {
		for _, hasTimestamp := range []bool{false, true} {
			r := newResponder(newKnownKey(), false, periodStart)
			syn := syncookie.SYNSegment{Seq: math.MaxUint32 - 100, MSS: 1460, Options: scale7SACK, HasTimestamp: hasTimestamp}
			first := r.startHandshake(t, f, syn)
			for lostBytes := uint32(1); lostBytes <= 3000; lostBytes++ {
				later := first
				later.Seq += lostBytes
				r.requireInvalid(t, f, later)
				later.Ack += lostBytes // a late segment of an echo server's connection
				r.requireInvalid(t, f, later)
			}
			assert.NoError(t, r.acceptACK(f, first), "the retransmitted first segment")
		}
	}
}

func TestResponderCookieCoversEveryBitOfTheSegment(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	flipBit := func(endpoint netip.AddrPort, bit int) (flipped netip.AddrPort) {
		encoded, _ := endpoint.MarshalBinary()
		encoded[bit/8] ^= 1 << (bit % 8)
		require.NoError(t, flipped.UnmarshalBinary(encoded))
		return flipped
	}
	for _, f := range bothFamilies {
		ack := r.startHandshake(t, f, typicalSYN)
		for bit := range f.Local.Addr().BitLen() + 16 {
			r.requireInvalid(t, testkit.Flow{Local: flipBit(f.Local, bit), Remote: f.Remote}, ack)
			r.requireInvalid(t, testkit.Flow{Local: f.Local, Remote: flipBit(f.Remote, bit)}, ack)
		}
		r.requireInvalid(t, testkit.Flow{Local: f.Remote, Remote: f.Local}, ack)
		for bit := range 32 {
			alteredSeq, alteredAck := ack, ack
			alteredSeq.Seq ^= 1 << bit
			alteredAck.Ack ^= 1 << bit
			r.requireInvalid(t, f, alteredSeq)
			r.requireInvalid(t, f, alteredAck)
		}
		assert.NoError(t, r.acceptACK(f, ack))
	}
}

func TestResponderWithNetipAddresses(t *testing.T) {
	r := newResponder(newKnownKey(), false, periodStart)
	parseFlow := func(local, remote string) testkit.Flow {
		return testkit.Flow{Local: netip.MustParseAddrPort(local), Remote: netip.MustParseAddrPort(remote)}
	}
	for f, equivalent := range map[testkit.Flow]testkit.Flow{
		parseFlow("192.0.2.1:80", "192.0.2.2:5"): parseFlow("[::ffff:192.0.2.1]:80", "[::ffff:192.0.2.2]:5"),
		parseFlow("192.0.2.1:80", "192.0.2.2:6"): parseFlow("[::ffff:192.0.2.1]:80", "192.0.2.2:6"),
		parseFlow("[fe80::1]:80", "[fe80::2]:5"): parseFlow("[fe80::1%eth0]:80", "[fe80::2%eth1]:5"),
	} {
		ack := r.startHandshake(t, f, syncookie.SYNSegment{})
		assert.Equal(t, ack, r.startHandshake(t, equivalent, syncookie.SYNSegment{}), "%v", equivalent)
		assert.NoError(t, r.acceptACK(equivalent, ack))
		assert.ErrorIs(t, r.acceptACK(f, ack), syncookie.ErrReplayedCookie)
	}
}

func TestResponderRejectsInvalidAddresses(t *testing.T) {
	for _, sharedKey := range []bool{false, true} { // the error is the same when the responder is idle
		r := newResponder(newKnownKey(), sharedKey, periodStart)
		for _, c := range testkit.InvalidFlows {
			synACK, err := r.AnswerSYN(c.Local, c.Remote, typicalSYN, serverTSVal)
			assert.ErrorIs(t, err, c.Err)
			assert.Zero(t, synACK)
			for _, check := range []ackMethod{r.ValidateACK, r.AcceptACK} {
				handshake, err := check(c.Local, c.Remote, syncookie.ACKSegment{})
				assert.ErrorIs(t, err, c.Err)
				assert.NotErrorIs(t, err, syncookie.ErrInvalidCookie)
				assert.Zero(t, handshake)
			}
		}
	}
}

func TestResponderDoesNotAllocate(t *testing.T) {
	for _, f := range bothFamilies {
		for _, hasTimestamp := range []bool{false, true} {
			t.Run(fmt.Sprintf("IPv4=%t,timestamp=%t", f.Is4(), hasTimestamp), func(t *testing.T) {
				var r, idle syncookie.Responder
				helper := testResponder{Responder: &r}
				syn := syncookie.SYNSegment{Seq: 1, Options: scale7SACK, HasTimestamp: hasTimestamp}
				used := helper.startHandshake(t, f, syn)
				require.NoError(t, helper.acceptACK(f, used))
				syn.Seq++
				unused := helper.startHandshake(t, f, syn)
				spoofed := syncookie.ACKSegment{HasTimestamp: hasTimestamp}
				testkit.AssertNoAllocation(t, 100, func() {
					syn.Seq++
					spoofed.Ack++
					r.AnswerSYN(f.Local, f.Remote, syn, serverTSVal)
					r.ValidateACK(f.Local, f.Remote, unused)
					for _, rejected := range [...]syncookie.ACKSegment{spoofed, used} {
						r.ValidateACK(f.Local, f.Remote, rejected)
						r.AcceptACK(f.Local, f.Remote, rejected)
						idle.AcceptACK(f.Local, f.Remote, rejected)
					}
				})
			})
		}
	}
}
