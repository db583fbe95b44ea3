package sip

import (
	"math/bits"
	"unsafe"
)

// Assembly can't be preempted, so one call of a kernel reads at most this many
// bytes, which takes some tens of microseconds.
const maxBytesPerCall = 64 << 10

// Vectorizes reports whether s's back end has batch kernels.
func (s *State) Vectorizes() bool {
	s.checkInitialized()
	_, maxLanes := s.backend.laneRange()
	return maxLanes > 0
}

// Batch hashes the first of the n records at src into 8-byte results at dst,
// adding addend to the low half of each. It returns the number hashed. The caller
// hashes the rest, which may be all n, with a single-message kernel.
func Batch(s *State, l *Layout, dst, src unsafe.Pointer, n int, addend uint32) (hashedCount int) {
	if l.stride < 8 {
		n -= 16 / l.stride // the last records' loads would read past the end of src
	}
	minLanes, lanes := s.backend.laneRange()
	lanes = min(lanes, 1<<bits.Len(uint(max(n, 0)))/2)
	for lanes > 0 && l.stride > maxBytesPerCall>>bits.TrailingZeros(uint(lanes)) {
		lanes /= 2
	}
	if lanes == 0 || lanes < minLanes {
		return 0
	}
	// A single record is faster in a single-message kernel.
	for n-hashedCount > 1 {
		remaining := n - hashedCount
		for lanes > minLanes && remaining <= lanes*3/4 {
			lanes /= 2
		}
		if remaining < lanes {
			hashedCount, remaining = n-lanes, lanes // fill the lanes by hashing some records again
		}
		if remaining*l.stride > maxBytesPerCall {
			remaining = maxBytesPerCall / l.stride
		}
		passes := remaining >> bits.TrailingZeros(uint(lanes))
		runBatch(s, l, unsafe.Add(dst, 8*hashedCount), unsafe.Add(src, l.stride*hashedCount), lanes, passes, addend)
		hashedCount += lanes * passes
	}
	return hashedCount
}
