package siphash

import (
	"fmt"
	"math/bits"
	"unsafe"

	"github.com/netseq/netseq/internal/sip"
)

// Below this many messages, building a sip.Layout costs more than the vector kernels save.
const minBatchLength = 6

// Sum64 returns the hash of msg, like Linux's siphash.
func (k Key) Sum64(msg []byte) uint64 { return sip.Sum(k.state(), msg) }

// SumBatch hashes len(dst) messages of size bytes, which are contiguous in
// msgs. It is a faster form of
//
//	for i := range dst {
//		dst[i] = k.Sum64(msgs[i*size:][:size])
//	}
//
// dst must not overlap msgs. It panics before writing anything if size is
// negative or msgs is too short.
func (k Key) SumBatch(dst []uint64, msgs []byte, size int) {
	overflow, requiredBytes := bits.Mul(uint(len(dst)), uint(size))
	if size < 0 || overflow != 0 || requiredBytes > uint(len(msgs)) {
		panic(fmt.Sprintf("siphash: SumBatch: size = %d must be non-negative, and len(msgs) = %d at least size times len(dst) = %d", size, len(msgs), len(dst)))
	}
	hashedCount := 0
	if s := k.state(); s.Vectorizes() && len(dst) >= minBatchLength && size > 0 {
		layout := sip.NewLayout(size, sip.Bytes(0, size))
		hashedCount = sip.Batch(s, &layout, unsafe.Pointer(&dst[0]), unsafe.Pointer(&msgs[0]), len(dst), 0)
	}
	for ; hashedCount < len(dst); hashedCount += messagesPerCall {
		k.sumEach(dst[hashedCount:min(hashedCount+messagesPerCall, len(dst))], msgs[hashedCount*size:], size)
	}
}

// A hash is not preemptible, so each call of sumEach is a preemption point.
const messagesPerCall = 64

//go:noinline
func (k Key) sumEach(dst []uint64, msgs []byte, size int) {
	for i := range dst {
		dst[i] = k.Sum64(msgs[i*size:][:size])
	}
}
