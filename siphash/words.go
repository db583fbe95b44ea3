package siphash

import "github.com/netseq/netseq/internal/sip"

// These expand k.state() and sip.Length manually, to stay within the compiler's inlining budget.

// Sum1u32 is [Key.Sum64] of a, little-endian, like Linux's siphash_1u32.
func (k Key) Sum1u32(a uint32) uint64 {
	return sip.Hash1(sip.StateOf(sip.Key(k)), uint64(a)|4<<56)
}

// Sum2u32 is [Key.Sum64] of two little-endian words, like Linux's siphash_2u32.
func (k Key) Sum2u32(a, b uint32) uint64 {
	return sip.Hash2(sip.StateOf(sip.Key(k)), uint64(a)|uint64(b)<<32, 8<<56)
}

// Sum3u32 is [Key.Sum64] of three little-endian words, like Linux's siphash_3u32.
func (k Key) Sum3u32(a, b, c uint32) uint64 {
	return sip.Hash2(sip.StateOf(sip.Key(k)), uint64(a)|uint64(b)<<32, uint64(c)|12<<56)
}

// Sum4u32 is [Key.Sum64] of four little-endian words, like Linux's siphash_4u32.
func (k Key) Sum4u32(a, b, c, d uint32) uint64 {
	return sip.Hash3(sip.StateOf(sip.Key(k)), uint64(a)|uint64(b)<<32, uint64(c)|uint64(d)<<32, 16<<56)
}

// Sum1u64 is [Key.Sum64] of a, little-endian, like Linux's siphash_1u64.
func (k Key) Sum1u64(a uint64) uint64 {
	return sip.Hash2(sip.StateOf(sip.Key(k)), a, 8<<56)
}

// Sum2u64 is [Key.Sum64] of two little-endian words, like Linux's siphash_2u64.
func (k Key) Sum2u64(a, b uint64) uint64 {
	return sip.Hash3(sip.StateOf(sip.Key(k)), a, b, 16<<56)
}

// Sum3u64 is [Key.Sum64] of three little-endian words, like Linux's siphash_3u64.
func (k Key) Sum3u64(a, b, c uint64) uint64 {
	return sip.Hash4(sip.StateOf(sip.Key(k)), a, b, c, 24<<56)
}

// Sum4u64 is [Key.Sum64] of four little-endian words, like Linux's siphash_4u64.
func (k Key) Sum4u64(a, b, c, d uint64) uint64 {
	return sip.Hash5(sip.StateOf(sip.Key(k)), a, b, c, d, 32<<56)
}
