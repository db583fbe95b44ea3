package siphash_test

import (
	"encoding/binary"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/siphash"
)

// The example in appendix A of Aumasson and Bernstein's "SipHash: a fast short-input PRF".
func TestPaperVector(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		sequentialBytes := [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
		assert.Equal(t, uint64(0xa129ca6149be45e5), b.Key(sequentialBytes).Sum64(sequentialBytes[:15]))
	})
}

func computeFixedSums(k siphash.Key, m []byte) [8]uint64 {
	u32 := func(i int) uint32 { return binary.LittleEndian.Uint32(m[4*i:]) }
	u64 := func(i int) uint64 { return binary.LittleEndian.Uint64(m[8*i:]) }
	return [8]uint64{
		k.Sum1u32(u32(0)), k.Sum2u32(u32(0), u32(1)), k.Sum3u32(u32(0), u32(1), u32(2)), k.Sum4u32(u32(0), u32(1), u32(2), u32(3)),
		k.Sum1u64(u64(0)), k.Sum2u64(u64(0), u64(1)), k.Sum3u64(u64(0), u64(1), u64(2)), k.Sum4u64(u64(0), u64(1), u64(2), u64(3)),
	}
}

func TestFixedSizes(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		for range 500 {
			key, m := r.Key(), r.Bytes(32)
			var expected [8]uint64
			for i, size := range []int{4, 8, 12, 16, 8, 16, 24, 32} {
				expected[i] = reference.NewKey(key).Hash(m[:size])
			}
			require.Equal(t, expected, computeFixedSums(b.Key(key), m))
		}
	})
}

// The oracle gets an aligned copy, so that a fault with unaligned input can't affect both results.
func checkBatch(t *testing.T, k siphash.Key, dst []uint64, msgs []byte, size int) {
	t.Helper()
	referenceKey := reference.NewKey(k.Bytes())
	k.SumBatch(dst, msgs, size)
	for i, actual := range dst {
		if expected := referenceKey.Hash(slices.Clone(msgs[i*size:][:size])); actual != expected {
			t.Fatalf("message %d of %d, size %d: got %#x, expected %#x", i, len(dst), size, actual, expected)
		}
	}
}

func TestEveryOffsetAndLength(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		key, data := r.Key(), r.Bytes(300_000)
		k, referenceKey := b.Key(key), reference.NewKey(key)
		for offset := range 64 {
			for size := range 130 {
				m := data[offset:][:size]
				require.Equal(t, referenceKey.Hash(slices.Clone(m)), k.Sum64(m), "offset %d, size %d", offset, size)
			}
			for _, size := range []int{3, 12, 36} {
				checkBatch(t, k, make([]uint64, offset%8+37)[offset%8:], data[offset:], size)
			}
		}
		for offset := range 8 {
			for _, size := range []int{1 << 16, 1<<16 + 1, 1 << 17, 200_003} {
				m := data[offset:][:size]
				require.Equal(t, referenceKey.Hash(slices.Clone(m)), k.Sum64(m), "offset %d, size %d", offset, size)
			}
		}
	})
}

func TestBatchAccessesStayInBounds(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		k := b.Key(testkit.NewRandom().Key())
		in, out := testkit.NewGuard(t, 70*70), testkit.NewGuard(t, 70*8)
		for size := range 70 {
			for n := range 70 {
				for _, upper := range []bool{false, true} {
					checkBatch(t, k, testkit.SliceAtGuardPage[uint64](out, n, upper), testkit.SliceAtGuardPage[byte](in, n*size, upper), size)
				}
			}
		}
	})
}

func TestBatchesOfManyKernelCalls(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		k, data := b.Key(r.Key()), r.Bytes(1<<20)
		for _, size := range []int{5, 12, 255, 256, 1500, 4096, 4097, 8193, 16385, 32768, 32769, 70_000} {
			n := min(len(data)/size, 30_001)
			dst := make([]uint64, n+1)
			checkBatch(t, k, dst[:n], data, size)
			assert.Zero(t, dst[n])
		}
	})
}

func TestInvalidBatchWritesNothing(t *testing.T) {
	k, dst := siphash.NewKey(), make([]uint64, 16)
	for _, size := range []int{9, -1, math.MinInt, math.MaxInt, math.MaxInt/8 + 1} { // the last wraps to 0
		assert.Panics(t, func() { k.SumBatch(dst, make([]byte, 16*9-1), size) }, "size %d", size)
	}
	assert.Equal(t, make([]uint64, 16), dst)
}

// On one processor, a second goroutine runs only when the runtime preempts the first,
// as it must for a garbage collection. The second changes the data's first and last word.
// A result with the old first word and the new last word shows that a call was preempted.
func TestLongCallsArePreemptible(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	k, data := siphash.NewKey(), make([]byte, 2<<20)
	dst := make([]uint64, len(data)/64)
	for name, longCall := range map[string]func() [2]uint64{
		"SumBatch": func() [2]uint64 { k.SumBatch(dst, data, 64); return [2]uint64{dst[0], dst[len(dst)-1]} },
		"Sum64":    func() [2]uint64 { return [2]uint64{k.Sum64(data)} },
	} {
		setFirstAndLastByte(data, 0, 1)
		preempted := longCall()
		setFirstAndLastByte(data, 0, 0)
		unchanged := longCall()
		actual := unchanged
		// However busy the machine, about one preemption in 32 falls between two calls.
		for attempt := 0; attempt < 20 && actual != preempted; attempt++ {
			setFirstAndLastByte(data, 0, 0)
			go setFirstAndLastByte(data, 1, 1)
			for actual = longCall(); actual == unchanged; {
				actual = longCall()
			}
		}
		assert.Equal(t, preempted, actual, name)
	}
}

//go:norace
func setFirstAndLastByte(data []byte, first, last byte) { data[0], data[len(data)-9] = first, last }

func TestZeroKeyPanics(t *testing.T) {
	var k siphash.Key
	const expected = "siphash: use of uninitialized Key; call NewKey or KeyFromBytes"
	for _, use := range []func(){
		func() { k.Bytes() }, func() { k.Derive(0) }, func() { k.SumBatch(nil, nil, 8) },
		func() { k.Sum64(nil) }, func() { k.Sum64(make([]byte, 100)) }, func() { k.Sum64(make([]byte, 1<<17)) },
		func() { k.Sum1u32(0) }, func() { k.Sum1u64(0) }, func() { k.Sum2u64(0, 0) },
		func() { k.Sum3u64(0, 0, 0) }, func() { k.Sum4u64(0, 0, 0, 0) },
	} {
		assert.PanicsWithValue(t, expected, use)
	}
}

func TestKeyIdentity(t *testing.T) {
	var zero siphash.Key
	k, zeros := siphash.NewKey(), siphash.KeyFromBytes([16]byte{})
	assert.True(t, zero.IsZero() && zero.Equal(zero))
	assert.False(t, zeros.IsZero() || zeros.Equal(zero) || zero.Equal(zeros))
	assert.True(t, k.Equal(siphash.KeyFromBytes(k.Bytes())))
	assert.False(t, k.Equal(siphash.NewKey()))
	for i := range 16 {
		b := k.Bytes()
		b[i] ^= 1
		assert.False(t, k.Equal(siphash.KeyFromBytes(b)))
	}
	assert.False(t, reflect.TypeFor[siphash.Key]().Comparable())
}

func TestDerive(t *testing.T) {
	key := testkit.NewRandom().Key()
	referenceKey := reference.NewKey(key)
	expected := reference.Key{K0: referenceKey.Hash([]byte{8, 7, 6, 5, 4, 3, 2, 1, 0}), K1: referenceKey.Hash([]byte{8, 7, 6, 5, 4, 3, 2, 1, 1})}
	assert.Equal(t, expected, reference.NewKey(siphash.KeyFromBytes(key).Derive(0x0102030405060708).Bytes()))
}

func TestNoAllocation(t *testing.T) {
	k, long := siphash.NewKey(), make([]byte, 200_000)
	testkit.AssertNoAllocation(t, 10, func() {
		var msgs [20 * 48]byte
		var dst [20]uint64
		computeFixedSums(k, msgs[:])
		k.Sum64(msgs[:])
		k.Sum64(long)
		k.SumBatch(dst[:], msgs[:], 48)
	})
}

func FuzzBackendsAgree(f *testing.F) {
	f.Add([]byte("sixteen byte key"), testkit.NewRandom().Bytes(700), uint8(12))
	f.Add([]byte{}, testkit.NewRandom().Bytes(100), uint8(1))
	f.Fuzz(func(t *testing.T, keySeed, msgs []byte, size uint8) {
		var key [16]byte
		copy(key[:], keySeed)
		n, words := len(msgs)/max(int(size), 1), append(slices.Clone(msgs), make([]byte, 32)...)
		portable := testkit.Backend(sip.Portable).Key(key)
		for _, b := range sip.Backends {
			if b.Available() {
				k := testkit.Backend(b).Key(key)
				checkBatch(t, k, make([]uint64, n), msgs, int(size))
				require.Equal(t, portable.Sum64(msgs), k.Sum64(msgs))
				require.Equal(t, computeFixedSums(portable, words), computeFixedSums(k, words))
			}
		}
	})
}
