package ephemeral

import (
	"encoding/binary"

	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
)

// A permutation maps the counters of a cursor's first cycle to port indexes.
//
// It is a Feistel network on the counter's halves x and y. Each round adds a hash of one
// half to the other, modulo that half's modulus. Every round is invertible, so no two
// counters give the same index.
//
// There are eight rounds. With fewer, two counters with equal x too often give indexes whose
// y halves differ as the counters' do. With four, a server can recover the permutation from that bias.
type permutation struct {
	key   *sip.State
	seed  uint64
	ports portRange
}

// computeIndex returns the port index of one counter. It takes one hash for each round.
func (p *permutation) computeIndex(counter uint32) uint16 {
	xModulus, yModulus := uint32(p.ports.xModulus), uint32(p.ports.yModulus)
	x, y := counter%xModulus, counter/xModulus
	for round := range uint32(message.Rounds) {
		hash := sip.Hash1(p.key, message.Round(p.seed, round, x))
		addend := uint32(uint16(hash>>(x%4*16))) * yModulus >> 16
		x, y = reduceOnce(y+addend, yModulus), x
		xModulus, yModulus = yModulus, xModulus
	}
	return uint16(y*xModulus + x)
}

// reduceOnce returns v mod n, for v below 2n. A branch here would be mispredicted half the time.
func reduceOnce(v, n uint32) uint32 { return v - n + n&uint32(int32(v-n)>>31) }

// A roundTable computes a permutation without hashing, for callers that need many indexes.
//
// A round is one lookup and one addition, because the halves are reduced only after every
// fourth round. They reach three times their moduli by then, so each array repeats with that period.
type roundTable struct {
	addends                  [message.Rounds][3 * 256]uint8 // by round and by the half that is hashed
	xRemainders, yRemainders [3 * 256]uint8
	xModulus                 uint32
}

// init tabulates p's rounds, which takes about as long as maxShortSearch calls of computeIndex.
func (t *roundTable) init(p *permutation) {
	xModulus, yModulus := uint32(p.ports.xModulus), uint32(p.ports.yModulus)
	t.xModulus = xModulus
	var hashes message.RoundHashes
	hashes.Fill(p.key, p.seed, xModulus)
	for round := range t.addends {
		addends := &t.addends[round]
		for i := range min((xModulus+3)/4, 64) {
			binary.LittleEndian.PutUint32(addends[4*i:], scaleQuarters(hashes[i][round], yModulus))
		}
		repeatPrefix(addends, xModulus, (round%4+1)/2)
		xModulus, yModulus = yModulus, xModulus
	}
	copy(t.xRemainders[:], identity[:xModulus])
	copy(t.yRemainders[:], identity[:yModulus])
	repeatPrefix(&t.xRemainders, xModulus, 2)
	repeatPrefix(&t.yRemainders, yModulus, 2)
}

var identity = func() (bytes [256]uint8) {
	for i := range bytes {
		bytes[i] = uint8(i)
	}
	return bytes
}()

// scaleQuarters returns quarter*modulus>>16 for each 16-bit quarter of hash, as four bytes.
func scaleQuarters(hash uint64, modulus uint32) uint32 {
	const evenQuarters, resultBytes = 0x0000ffff_0000ffff, 0x00ff0000_00ff0000
	even, odd := hash&evenQuarters*uint64(modulus)&resultBytes, hash>>16&evenQuarters*uint64(modulus)&resultBytes
	pairs := even | odd<<8
	return uint32(pairs)>>16 | uint32(pairs>>32)
}

// repeatPrefix follows the first length bytes of b with copyCount copies of them.
func repeatPrefix(b *[3 * 256]uint8, length uint32, copyCount int) {
	for i := range uint32(copyCount) {
		copy(b[(i+1)*length:], b[:length])
	}
}

// computeIndexes fills dst with the port indexes of consecutive counters, from firstCounter.
func (t *roundTable) computeIndexes(dst []uint16, firstCounter uint32) {
	counterX, counterY := firstCounter%t.xModulus, firstCounter/t.xModulus
	for len(dst) > 0 {
		equalY := dst[:min(uint32(len(dst)), t.xModulus-counterX)]
		for i := range equalY {
			x, y := uint(uint8(counterX+uint32(i))), uint(uint8(counterY))
			y += uint(t.addends[0][x])
			x += uint(t.addends[1][y])
			y += uint(t.addends[2][x])
			x += uint(t.addends[3][y])
			x, y = uint(t.xRemainders[x]), uint(t.yRemainders[y])
			y += uint(t.addends[4][x])
			x += uint(t.addends[5][y])
			y += uint(t.addends[6][x])
			x += uint(t.addends[7][y])
			equalY[i] = uint16(t.yRemainders[y])*uint16(t.xModulus) + uint16(t.xRemainders[x])
		}
		dst, counterX, counterY = dst[len(equalY):], 0, counterY+1
	}
}
