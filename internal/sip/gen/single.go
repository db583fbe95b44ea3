package main

import (
	"fmt"
	"slices"
)

// sse2Emitter gives 386 the 64-bit registers that it lacks: one vector lane.
type sse2Emitter struct{ *vectorEmitter }

func (e sse2Emitter) xorWord(v, _ int) { e.vectorEmitter.xorWord(v, 0) }

func (e sse2Emitter) storeResult(result wordOperands) {
	e.emit("MOVL", e.stateRegister(0, 0), result.low)
	e.emit("PSRLQ", "$32", e.stateRegister(0, 0))
	e.emit("MOVL", e.stateRegister(0, 0), result.high)
}

func (e sse2Emitter) loadWord(word wordOperands) {
	e.emit("MOVL", word.low, e.messageRegister(0, 0))
	e.emit("MOVL", word.high, e.tempRegister())
	e.emit("PUNPCKLLQ", e.tempRegister(), e.messageRegister(0, 0))
}

// pairedEmitter does both steps of a half round at once, with AVX-512's
// rotation by a count for each lane. That is 8 instructions a round, where one
// word to a register takes 14.
type pairedEmitter struct{ *file }

// The registers of a pairedEmitter.
const (
	pairAC   = iota // v[a] and v[c]
	pairBD          // v1 and v3
	pairWord        // in the low lane
	pairTemp
)

func xmm(n int) string { return fmt.Sprint("X", n) }

// pairedConstants are each half round's rotations, then 0xff in v2's lane.
func pairedConstants() (words []uint64) {
	for _, h := range sipRound {
		words = append(words, uint64(h.rotB), uint64(h.rotD))
	}
	return append(words, 0, 0xff)
}

func pairedConstant(i int) string { return fmt.Sprintf("%d(CX)", 16*i) }

func (e pairedEmitter) emitInPlace(name, src string, dst int) { e.emit(name, src, xmm(dst), xmm(dst)) }

func (e pairedEmitter) loadState() {
	e.emit("VMOVDQU", formatStateWord(0), xmm(pairAC))
	e.emit("VMOVDQU", formatStateWord(1), xmm(pairBD))
	e.emit("LEA*", "paired<>(SB)", "CX")
}

func (e pairedEmitter) emitHalfRound(h halfRound) {
	e.emitInPlace("VPADDQ", xmm(pairBD), pairAC)
	e.emitInPlace("VPROLVQ", pairedConstant(slices.Index(sipRound[:], h)), pairBD)
	e.emitInPlace("VPXOR", xmm(pairAC), pairBD)
	// One shuffle rotates v[a] by 32 and swaps it with v[c], as the next half round needs.
	e.emitInPlace("VPSHUFD", "$0x1e", pairAC)
}

func (e pairedEmitter) loadWord(word wordOperands) {
	e.emit("VMOVSS", word.low, xmm(pairWord))
	e.emit("VMOVSS", word.high, xmm(pairTemp))
	e.emitInPlace("VPUNPCKLDQ", xmm(pairTemp), pairWord)
}

func (e pairedEmitter) xorWord(v, _ int) {
	if v == 0 {
		e.emitInPlace("VPXOR", xmm(pairWord), pairAC)
		return
	}
	e.emit("VPSLLDQ", "$8", xmm(pairWord), xmm(pairTemp))
	e.emitInPlace("VPXOR", xmm(pairTemp), pairBD)
}

func (e pairedEmitter) xorFF() { e.emitInPlace("VPXOR", pairedConstant(len(sipRound)), pairAC) }

func (e pairedEmitter) xorStateWords() {
	e.emitInPlace("VPXOR", xmm(pairBD), pairAC)
	e.emit("VPSHUFD", "$0x4e", xmm(pairAC), xmm(pairBD))
	e.emitInPlace("VPXOR", xmm(pairBD), pairAC)
}

func (e pairedEmitter) storeResult(result wordOperands) {
	e.emit("VMOVSS", xmm(pairAC), result.low)
	e.emit("VPSRLQ", "$32", xmm(pairAC), xmm(pairTemp))
	e.emit("VMOVSS", xmm(pairTemp), result.high)
}
