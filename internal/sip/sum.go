package sip

import "sync"

// A longer message goes through sumLong, whose entry is a preemption point. Above this
// length, dchest/siphash's assembly also saves more time than zeroing its copy of the key takes.
const maxShortLength = 512

// Sum hashes a message of any length.
func Sum(s *State, msg []byte) uint64 {
	if spillsState {
		return sum32(s, msg)
	}
	return goSum(s, msg, len(msg))
}

// sum32 prefers the kernels of a fixed length, which on 386 have vector registers.
func sum32(s *State, msg []byte) uint64 {
	n := len(msg)
	switch last := loadTail(msg) | Length(n); {
	case n < 8:
		return Hash1(s, last)
	case n < 16:
		return Hash2(s, Word(msg), last)
	case n < 24:
		return Hash3(s, Word(msg), Word(msg[8:]), last)
	case n < 32:
		return Hash4(s, Word(msg), Word(msg[8:]), Word(msg[16:]), last)
	case n < 40:
		return Hash5(s, Word(msg), Word(msg[8:]), Word(msg[16:]), Word(msg[24:]), last)
	}
	h := goSum(s, msg, n)
	ClearFrame()
	return h
}

// The state between two chunks stays off the stack, which the collector may move, leaving a copy.
var partialStates = sync.Pool{New: func() any { return new(State) }}

// sumInChunks has a preemption point every maxBytesPerCall bytes.
func sumInChunks(s *State, msg []byte) uint64 {
	s.checkInitialized()
	partial, wholeWordBytes := partialStates.Get().(*State), len(msg)&^7
	*partial = *s
	for rest := msg[:wholeWordBytes]; len(rest) > 0; rest = rest[min(len(rest), maxBytesPerCall):] {
		absorbChunk(partial, rest[:min(len(rest), maxBytesPerCall)])
	}
	h := goSum(partial, msg[wholeWordBytes:], len(msg))
	ClearFrame()
	partialStates.Put(partial)
	return h
}

// absorbChunk is not inlined because its entry is the preemption point.
//
//go:noinline
func absorbChunk(s *State, chunk []byte) {
	absorb(s, chunk)
	ClearFrame()
}

// loadTail returns the bytes of msg after its last whole word.
func loadTail(msg []byte) (w uint64) {
	n := len(msg)
	if n >= 8 {
		return Word(msg[n-8:]) >> 8 >> (56 - 8*uint(n&7))
	}
	for i := n - 1; i >= 0; i-- {
		w = w<<8 | uint64(msg[i])
	}
	return w
}
