package secureseq_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
)

func checkBatch[T secureseq.Tuple4 | secureseq.Tuple6](t *testing.T, batch func([]secureseq.ISN, []T), single func(T) secureseq.ISN, dst []secureseq.ISN, src []T) {
	t.Helper()
	batch(dst, src)
	for i, tuple := range src {
		if expected := single(tuple); dst[i] != expected {
			t.Fatalf("tuple %d of %d: got %v, expected %v", i, len(src), dst[i], expected)
		}
	}
}

func TestBatchMatchesSingleCallsAndStaysInBounds(t *testing.T) {
	lengths := []int{127, 128, 129, 130, 131, 257, 1000, 5461, 5462, 12_001}
	for n := range 70 {
		lengths = append(lengths, n)
	}
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		r := testkit.NewRandom()
		in, out := testkit.NewGuard(t, 12_001*36), testkit.NewGuard(t, 12_001*8)
		for _, mode := range timestampModes {
			g := secureseq.New(secureseq.Config{Key: b.Key(r.Key()), Now: testkit.NewFixedClock(r.Uint64()), Timestamps: mode})
			check := func(in, out testkit.Guard, n int, upper bool) {
				dst := testkit.SliceAtGuardPage[secureseq.ISN](out, n, upper)
				checkBatch(t, g.TCPSequenceNumbers, g.TCPSequenceNumber, dst, testkit.SliceAtGuardPage[secureseq.Tuple4](in, n, upper))
				checkBatch(t, g.TCPv6SequenceNumbers, g.TCPv6SequenceNumber, dst, testkit.SliceAtGuardPage[secureseq.Tuple6](in, n, upper))
			}
			for _, n := range lengths {
				check(in, out, n, false)
				check(in, out, n, true)
			}
			for offset := range 32 { // every alignment that the types allow
				check(in[2*offset:], out[4*offset:], 37, false)
			}
		}
	})
}

func TestBatchReadsTheClockOnce(t *testing.T) {
	testkit.RunOnEachBackend(t, func(t *testing.T, b testkit.Backend) {
		for _, mode := range timestampModes {
			for _, n := range []int{1, 2, 3, 4, 5, 9, 129, 300} {
				readCount := 0
				g := secureseq.New(secureseq.Config{Key: b.Key([16]byte{}), Timestamps: mode, Now: func() time.Time { readCount++; return time.Unix(0, 0) }})
				g.TCPSequenceNumbers(make([]secureseq.ISN, n), make([]secureseq.Tuple4, n))
				g.TCPv6SequenceNumbers(make([]secureseq.ISN, n), make([]secureseq.Tuple6, n))
				assert.Equal(t, 2, readCount, "%d tuples", n)
			}
		}
	})
}

func TestBatchDstLength(t *testing.T) {
	var g secureseq.Generator
	dst := make([]secureseq.ISN, 40)
	const message = "secureseq: len(dst) = 30 is less than len(src) = 31"
	assert.PanicsWithValue(t, message, func() { g.TCPSequenceNumbers(dst[:30], make([]secureseq.Tuple4, 31)) })
	assert.PanicsWithValue(t, message, func() { g.TCPv6SequenceNumbers(dst[:30], make([]secureseq.Tuple6, 31)) })
	assert.Equal(t, make([]secureseq.ISN, 40), dst)

	g.TCPSequenceNumbers(dst, make([]secureseq.Tuple4, 21))
	assert.Equal(t, dst[0], dst[20], "one clock reading")
	assert.Equal(t, make([]secureseq.ISN, 19), dst[21:])
}

func FuzzBackendsAgree(f *testing.F) {
	f.Add(testkit.NewRandom().Bytes(900), uint64(1)<<60, uint8(0))
	f.Add(testkit.NewRandom().Bytes(200), uint64(1), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, ns uint64, mode uint8) {
		var key [16]byte
		data = data[copy(key[:], data):]
		v4, v6 := make([]secureseq.Tuple4, len(data)/12), make([]secureseq.Tuple6, len(data)/36)
		_, err4 := binary.Decode(data, binary.BigEndian, v4)
		_, err6 := binary.Decode(data, binary.BigEndian, v6)
		require.NoError(t, err4)
		require.NoError(t, err6)
		newGenerator := func(b sip.Backend) *secureseq.Generator {
			return secureseq.New(secureseq.Config{Key: testkit.Backend(b).Key(key), Now: testkit.NewFixedClock(ns), Timestamps: timestampModes[mode%3]})
		}
		portable, dst := newGenerator(sip.Portable), make([]secureseq.ISN, len(v4))
		for _, b := range sip.Backends {
			if !b.Available() {
				continue
			}
			g := newGenerator(b)
			checkBatch(t, g.TCPSequenceNumbers, portable.TCPSequenceNumber, dst, v4)
			checkBatch(t, g.TCPv6SequenceNumbers, portable.TCPv6SequenceNumber, dst, v6)
			for i := range v6 {
				require.Equal(t, portable.TCPSequenceNumber(v4[i]), g.TCPSequenceNumber(v4[i]))
				require.Equal(t, portable.TCPv6SequenceNumber(v6[i]), g.TCPv6SequenceNumber(v6[i]))
			}
		}
	})
}
