package message

import (
	"unsafe"

	"github.com/netseq/netseq/internal/sip"
)

// A picker hashes under its generator's key, so each of its messages has a
// length that no other use has:
//
//	use               bytes
//	KeyCheck           0
//	CounterStart       4
//	Round              7
//	Destination       10 in IPv4, 35 in IPv6
//	CounterStep       13
//	ShuffleWords      14
//	Unconnected       15

// KeyCheck is the hash of no bytes, which identifies the key in a checkpoint.
func KeyCheck(s *sip.State) uint64 { return sip.Hash1(s, sip.Length(0)) }

// Destination is the hash of L R rp in IPv4, and of L R rp 00 in IPv6.
func (t Tuple) Destination(s *sip.State) uint64 { return t.hashDestination(s, 10, 35) }

// Unconnected is the hash of ns and the low 7 bytes of callNumber.
func Unconnected(s *sip.State, ns, callNumber uint64) uint64 {
	return sip.Hash2(s, ns, callNumber&(1<<56-1)|sip.Length(15))
}

// Rounds is the number of rounds in the picker's permutation.
const Rounds = 8

// seedMask selects the bits of a seed that are hashed.
const seedMask = 1<<47 - 1

// Round returns the one-word message that a round of that permutation hashes for an input.
// Four consecutive inputs share a message, so the input's low two bits are replaced by the
// round's. The seed's low 47 bits follow, and then the round's third bit. That bit is above
// the seed, and not below it, because seeds often differ by only 1.
func Round(seed uint64, round, input uint32) uint64 {
	invariant := uint64(round&3) | seed&seedMask<<8 | uint64(round>>2)<<55 | sip.Length(7)
	return invariant ^ uint64(input&0xfc) // last, since the input is on the critical path
}

// RoundHashes holds the hash of each of a seed's [Round] messages, by input/4 and by round.
type RoundHashes [256 / 4][Rounds]uint64

// roundsOfSeed0 has the messages of seed 0, in that order. Another seed only sets more bits.
var roundsOfSeed0 = func() (messages RoundHashes) {
	for i := range messages {
		for round := range messages[i] {
			messages[i][round] = Round(0, uint32(round), uint32(4*i))
		}
	}
	return messages
}()

var roundLayout = sip.NewLayout(8, sip.Bytes(0, 7))

// Fill computes the hashes for the inputs below n.
func (h *RoundHashes) Fill(s *sip.State, seed uint64, n uint32) {
	layout, count := roundLayout, int(n+3)/4*Rounds
	layout.Or(Round(seed, 0, 0))
	for i := sip.Batch(s, &layout, unsafe.Pointer(h), unsafe.Pointer(&roundsOfSeed0), count, 0); i < count; i++ {
		h[i/Rounds][i%Rounds] = sip.Hash1(s, Round(seed, uint32(i%Rounds), uint32(i/Rounds*4)))
	}
}

// ShuffleWords holds random words for consecutive steps of a block's shuffle. Step j takes half
// number j%2 of the hash of seed (mod 2^47, in 8 bytes), cycle, block and j/2 (2 bytes each). The low half is first.
type ShuffleWords [128]uint32

var shuffleLayout = sip.NewLayout(16, sip.Bytes(0, 14))

// Fill computes the words of count steps, from firstStep, which must be even.
func (w *ShuffleWords) Fill(s *sip.State, seed uint64, cycle, block uint16, firstStep, count int) {
	var messages [len(w) / 2][2]uint64
	hashCount := (count + 1) / 2
	for i := range hashCount {
		messages[i] = [2]uint64{seed & seedMask, uint64(cycle) | uint64(block)<<16 | uint64(firstStep/2+i)<<32}
	}
	// The batch kernels are little-endian, so they store the low half first.
	for i := sip.Batch(s, &shuffleLayout, unsafe.Pointer(w), unsafe.Pointer(&messages), hashCount, 0); i < hashCount; i++ {
		hash := sip.Hash2(s, messages[i][0], messages[i][1]|sip.Length(14))
		w[2*i], w[2*i+1] = uint32(hash), uint32(hash>>32)
	}
}

// CounterStart is the hash of index.
func CounterStart(s *sip.State, index uint32) uint32 {
	return uint32(sip.Hash1(s, uint64(index)|sip.Length(4)))
}

// CounterStep is the hash of offset, delta and a zero byte.
func CounterStep(s *sip.State, offset uint64, delta uint32) uint32 {
	return uint32(sip.Hash2(s, offset, uint64(delta)|sip.Length(13)))
}
