package main

// A halfRound is two independent add-rotate-xor steps on the state words v0 to v3:
//
//	v[a] += v[b];  v[b] = rotl(v[b], rotB) ^ v[a]
//	v[c] += v[d];  v[d] = rotl(v[d], rotD) ^ v[c]
//	v[a] = rotl(v[a], 32)
type halfRound struct {
	a, b, rotB int
	c, d, rotD int
}

// sipRound is the only description of the round: every back end is generated from it.
var sipRound = [2]halfRound{
	{a: 0, b: 1, rotB: 13, c: 2, d: 3, rotD: 16},
	{a: 2, b: 1, rotB: 17, c: 0, d: 3, rotD: 21},
}

// The 2 and the 4 of SipHash-2-4.
const compressionRounds, finalizationRounds = 2, 4

// An emitter writes the steps of SipHash for one register layout of the state.
type emitter interface {
	emitHalfRound(h halfRound)
	xorWord(v, word int) // v[v] ^= a message word
	xorFF()              // v2 ^= 0xff
	xorStateWords()      // v0 ^= v1 ^ v2 ^ v3
}

func emitRounds(e emitter, n int) {
	for range n {
		for _, h := range sipRound {
			e.emitHalfRound(h)
		}
	}
}

func emitCompression(e emitter, word int) {
	e.xorWord(3, word)
	emitRounds(e, compressionRounds)
	e.xorWord(0, word)
}

func emitFinalization(e emitter) {
	e.xorFF()
	emitRounds(e, finalizationRounds)
	e.xorStateWords()
}

// wordOps is the arithmetic of an emitter that keeps each state word in its own register.
type wordOps interface {
	add(dst, src int)
	xor(dst, src int)
	rotate(v, bits int)
}

// A wordEmitter implements emitHalfRound and xorStateWords with wordOps.
type wordEmitter struct{ ops wordOps }

func (w wordEmitter) emitHalfRound(h halfRound) {
	w.ops.add(h.a, h.b)
	w.ops.rotate(h.b, h.rotB)
	w.ops.xor(h.b, h.a)
	w.ops.rotate(h.a, 32)
	w.ops.add(h.c, h.d)
	w.ops.rotate(h.d, h.rotD)
	w.ops.xor(h.d, h.c)
}

func (w wordEmitter) xorStateWords() {
	w.ops.xor(0, 1)
	w.ops.xor(2, 3)
	w.ops.xor(0, 2)
}
