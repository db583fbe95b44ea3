package secureseq

import (
	"fmt"
	"unsafe"

	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
)

// A shorter batch is faster with single-message kernels. Every back end with batches accepts this length.
const minBatchLength = 4

// TCPSequenceNumbers sets dst[i] to the [Generator.TCPSequenceNumber] of src[i],
// with one key and one clock reading. A dst shorter than src panics before
// anything is written.
func (g *Generator) TCPSequenceNumbers(dst []ISN, src []Tuple4) {
	s, ns, hashedCount := g.startBatch(dst, &message.Tuples4, unsafe.Pointer(unsafe.SliceData(src)), len(src))
	for i := hashedCount; i < len(src); i++ {
		dst[i] = g.computeBatchISN(s, src[i].toMessageTuple(), ns)
	}
}

// TCPv6SequenceNumbers is [Generator.TCPSequenceNumbers] for IPv6.
func (g *Generator) TCPv6SequenceNumbers(dst []ISN, src []Tuple6) {
	s, ns, hashedCount := g.startBatch(dst, &message.Tuples6, unsafe.Pointer(unsafe.SliceData(src)), len(src))
	for i := hashedCount; i < len(src); i++ {
		dst[i] = g.computeBatchISN(s, src[i].toMessageTuple(), ns)
	}
}

// computeBatchISN is [Generator.computeISN] with a batch's key and time. It is too large to
// inline, so calling it from computeISN would cost 1.5 ns, or 5% of an IPv4 ISN.
func (g *Generator) computeBatchISN(s *sip.State, t message.Tuple, ns uint64) ISN {
	isn := newISN(t.Connection(s), ns)
	if g.timestamps != TimestampsPerConnection {
		isn.TSOffset = g.computeSharedTSOffset(s, t)
	}
	return isn
}

// startBatch gets the key and the time, and hashes as many of the n tuples as the vector kernels accept.
func (g *Generator) startBatch(dst []ISN, l *message.TupleLayouts, tuples unsafe.Pointer, n int) (s *sip.State, ns uint64, hashedCount int) {
	if len(dst) < n {
		panic(fmt.Sprintf("secureseq: len(dst) = %d is less than len(src) = %d", len(dst), n))
	}
	s, ns = &g.key.Get()[0], g.clock.Now()
	if n >= minBatchLength && s.Vectorizes() {
		hashedCount = g.computeISNsVectorized(s, l, dst[:n], tuples, message.TCPSteps(ns))
	}
	return s, ns, hashedCount
}

// computeISNsVectorized relies on the kernels writing an ISN as one little-endian word.
func (g *Generator) computeISNsVectorized(s *sip.State, l *message.TupleLayouts, dst []ISN, tuples unsafe.Pointer, clockTicks uint32) (hashedCount int) {
	if g.timestamps == TimestampsPerConnection {
		return sip.Batch(s, &l.Connection, unsafe.Pointer(&dst[0]), tuples, len(dst), clockTicks)
	}
	// The offsets need a second pass, over few enough tuples to be still in cache.
	var offsets [128]uint64 // stays zero for TimestampsOff
	for hashedCount < len(dst) {
		nextChunk, n := unsafe.Add(tuples, hashedCount*l.Connection.Stride()), min(len(dst)-hashedCount, len(offsets))
		if g.timestamps == TimestampsPerHost {
			sip.Batch(s, &l.Hosts, unsafe.Pointer(&offsets), nextChunk, n, 0)
		}
		n = sip.Batch(s, &l.Connection, unsafe.Pointer(&dst[hashedCount]), nextChunk, n, clockTicks)
		if n == 0 {
			break
		}
		for i, offset := range offsets[:n] {
			dst[hashedCount+i].TSOffset = uint32(offset)
		}
		hashedCount += n
	}
	return hashedCount
}
