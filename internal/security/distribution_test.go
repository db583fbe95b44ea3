package security

import (
	"encoding/binary"
	"fmt"
	"hash/crc64"
	"math"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// A keyedFunction maps a key and an input to an output of the given number of bits.
type keyedFunction struct {
	name                     string
	keySize, inputSize, bits int
	output                   func(key, input []byte) uint64
}

// checkAvalanche flips each bit of the key and the input. Each output bit must flip with
// a probability of about 1/2 (the strict avalanche criterion), which excludes linear functions.
func checkAvalanche(f keyedFunction) error {
	const trialCount = 200
	r := testkit.NewRandom()
	for bit := range 8 * (f.keySize + f.inputSize) {
		flipCounts, totalFlipCount := make([]int, f.bits), 0
		for range trialCount {
			b := r.Bytes(f.keySize + f.inputSize)
			before := f.output(b[:f.keySize], b[f.keySize:])
			b[bit/8] ^= 1 << (bit % 8)
			changed := before ^ f.output(b[:f.keySize], b[f.keySize:])
			for i := range flipCounts {
				flipCounts[i] += int(changed >> i & 1)
				totalFlipCount += int(changed >> i & 1)
			}
		}
		if isBiased(totalFlipCount, trialCount*f.bits) || isBiased(slices.Min(flipCounts), trialCount) || isBiased(slices.Max(flipCounts), trialCount) {
			return fmt.Errorf("bit %d flips the output's bits %v times in %d", bit, flipCounts, trialCount)
		}
	}
	return nil
}

// isBiased reports whether successCount is over 6 standard deviations from the mean of a binomial with p = 1/2.
func isBiased(successCount, sampleCount int) bool {
	return math.Abs(float64(successCount)-float64(sampleCount)/2) > 6*math.Sqrt(float64(sampleCount))/2
}

// decodeFlow reads two addresses of size bytes, then the remote and the local port as far as b has them.
func decodeFlow(b []byte, size int) testkit.Flow {
	local, _ := netip.AddrFromSlice(b[:size])
	remote, _ := netip.AddrFromSlice(b[size : 2*size])
	var ports [4]byte
	copy(ports[:], b[2*size:])
	return testkit.Flow{
		Local:  netip.AddrPortFrom(local, binary.BigEndian.Uint16(ports[2:])),
		Remote: netip.AddrPortFrom(remote, binary.BigEndian.Uint16(ports[:2])),
	}
}

func decodeKey(b []byte) siphash.Key { return siphash.KeyFromBytes([16]byte(b)) }

var fixedClock = testkit.NewFixedClock(1_800_000_000e9)

func listKeyedFunctions(size int) []keyedFunction {
	hashWith := func(c secureseq.Config, selectOutput func(testkit.Numbers) uint64) func(key, in []byte) uint64 {
		return func(key, in []byte) uint64 {
			c.Key, c.Now = decodeKey(key), fixedClock
			return selectOutput(decodeFlow(in, size).Numbers(secureseq.New(c)))
		}
	}
	isn := func(n testkit.Numbers) uint64 { return uint64(n.Seq) | uint64(n.TSOffset)<<32 }
	port := func(n testkit.Numbers) uint64 { return n.PortOffset }
	tuple := 2*size + 4
	makeResponderCookie := func(key, in []byte, syn syncookie.SYNSegment) uint64 {
		f, responder := decodeFlow(in, size), syncookie.NewResponder(syncookie.ResponderConfig{Key: decodeKey(key), Now: fixedClock})
		synACK, _ := responder.AnswerSYN(f.Local, f.Remote, syn, 0)
		return uint64(synACK.Seq >> 4)
	}
	return []keyedFunction{
		{"ISN", 16, tuple, 64, hashWith(secureseq.Config{}, isn)},
		{"DCCP", 16, tuple, 48, hashWith(secureseq.Config{}, func(n testkit.Numbers) uint64 { return n.DCCP })},
		{"port offset", 16, tuple - 2, 64, hashWith(secureseq.Config{}, port)},
		{"static port offset", 16, tuple - 2, 32, hashWith(secureseq.Config{StaticPortOffsets: true}, port)},
		{"per-host TSOffset", 16, tuple - 4, 32, hashWith(secureseq.Config{Timestamps: secureseq.TimestampsPerHost},
			func(n testkit.Numbers) uint64 { return uint64(n.TSOffset) })},
		{"MD5 ISN", 64, tuple, 64, func(key, in []byte) uint64 {
			return isn(decodeFlow(in, size).Numbers(md5legacy.New(md5legacy.Config{Secret: md5legacy.SecretFromBytes([64]byte(key)), Now: fixedClock})))
		}},
		// The low 4 bits are the counter's parity and the MSS index.
		{"cookie", 16, tuple + 4, 28, func(key, in []byte) uint64 {
			f, jar := decodeFlow(in, size), syncookie.New(syncookie.Config{Keys: [2]siphash.Key{decodeKey(key)}, Now: fixedClock})
			cookie, _, _ := jar.Make(f.Local, f.Remote, binary.BigEndian.Uint32(in[tuple:]), 1460)
			return uint64(cookie >> 4)
		}},
		{"Responder", 16, tuple + 4, 28, func(key, in []byte) uint64 {
			return makeResponderCookie(key, in, syncookie.SYNSegment{Seq: binary.BigEndian.Uint32(in[tuple:])})
		}},
		// The last input word has the options in its low 6 bits, and Seq in the rest.
		{"Responder with options", 16, tuple + 4, 28, func(key, in []byte) uint64 {
			word := binary.BigEndian.Uint32(in[tuple:])
			return makeResponderCookie(key, in, syncookie.SYNSegment{Seq: word >> 6, HasTimestamp: true, Options: syncookie.DecodeTimestamp(word)})
		}},
	}
}

func TestAvalanche(t *testing.T) {
	if testing.Short() {
		t.Skip("takes 3 million hashes")
	}
	all := append(listKeyedFunctions(4), listKeyedFunctions(16)...)
	all = append(all, keyedFunction{"Derive", 16, 8, 64, func(key, in []byte) uint64 {
		return decodeKey(key).Derive(binary.LittleEndian.Uint64(in)).Sum1u32(0)
	}})
	for _, f := range all {
		t.Run(fmt.Sprint(f.name, " of ", f.inputSize), func(t *testing.T) {
			t.Parallel()
			assert.NoError(t, checkAvalanche(f))
		})
	}
}

func TestAvalancheCheckRejectsWeakFunctions(t *testing.T) {
	strong := listKeyedFunctions(4)[0]
	for name, weak := range map[string]func(key, in []byte) uint64{
		"32-bit secret":  func(key, in []byte) uint64 { return strong.output(slices.Concat(key[:4], make([]byte, 12)), in) },
		"ignores a port": func(key, in []byte) uint64 { return strong.output(key, in[:10]) },
		"low bits only":  func(key, in []byte) uint64 { return strong.output(key, in) &^ (1 << 31) },
		"checksum": func(key, in []byte) uint64 {
			return crc64.Checksum(slices.Concat(key, in), crc64.MakeTable(crc64.ECMA))
		},
		"tuple added": func(key, in []byte) uint64 { return decodeKey(key).Sum1u32(0) + binary.LittleEndian.Uint64(in) },
	} {
		f := strong
		f.output = weak
		assert.Error(t, checkAvalanche(f), name)
	}
}

const lowPort, portCount = 50_000, 777

// checkUniform applies a chi-squared test, two-sided, so that a counter fails as well as a bias.
func checkUniform(port func(i int) uint16) error {
	const expectedCount = 100
	var counts [portCount]int
	for i := range expectedCount * portCount {
		counts[port(i)-lowPort]++
	}
	chiSquared := 0.0
	for _, n := range counts {
		chiSquared += float64((n-expectedCount)*(n-expectedCount)) / expectedCount
	}
	if math.Abs(chiSquared-(portCount-1)) > 5*math.Sqrt(2*(portCount-1)) {
		return fmt.Errorf("chi-squared is %.0f for %d ports", chiSquared, portCount)
	}
	return nil
}

func acceptAnyPort(uint16) (bool, error) { return true, nil }

func TestPortsAreUniform(t *testing.T) {
	key := decodeKey(testkit.NewRandom().Bytes(16))
	p, err := ephemeral.NewPicker(ephemeral.Config{
		Generator: secureseq.New(secureseq.Config{Key: key, Now: fixedClock}), Low: lowPort, High: lowPort + portCount - 1,
	})
	require.NoError(t, err)
	requirePort := func(port uint16, err error) uint16 { require.NoError(t, err); return port }
	for _, size := range []int{4, 16} {
		assert.NoError(t, checkUniform(func(i int) uint16 { // consecutive destinations
			f := decodeFlow(binary.BigEndian.AppendUint32(make([]byte, 2*size-4), uint32(i)), size)
			return requirePort(p.Pick(f.Local.Addr(), f.Remote, acceptAnyPort))
		}))
	}
	assert.NoError(t, checkUniform(func(int) uint16 { return requirePort(p.PickUnconnected(acceptAnyPort)) }))

	assert.Error(t, checkUniform(func(i int) uint16 { return uint16(lowPort + i%portCount) }), "a counter")
	assert.Error(t, checkUniform(func(i int) uint16 { return uint16(lowPort + key.Sum1u32(uint32(i))%4096%portCount) }), "too few bits")
}
