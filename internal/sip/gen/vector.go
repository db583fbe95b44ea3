package main

import "fmt"

// An isa is a set of vector instructions at one register width.
type isa struct {
	prefix string // of a register's name
	lanes  int
	vex    bool // three operands
	evex   bool // rotations and masks
}

var (
	sse      = isa{prefix: "X", lanes: 2}
	avx2     = isa{prefix: "Y", lanes: 4, vex: true}
	avx512   = isa{prefix: "Z", lanes: 8, vex: true, evex: true}
	avx512x4 = isa{prefix: "Y", lanes: 4, vex: true, evex: true}
)

// vectorEmitter gives each message a lane and each state word a register. It
// interleaves groups of such registers, to hide one group's instruction latency.
type vectorEmitter struct {
	*file
	isa
	wordEmitter
	groups int
}

func newVectorEmitter(f *file, set isa, groups int) *vectorEmitter {
	e := &vectorEmitter{file: f, isa: set, groups: groups}
	e.ops = e
	return e
}

// A group has four state registers and two for message words.
func (e *vectorEmitter) register(n int) string             { return fmt.Sprint(e.prefix, n) }
func (e *vectorEmitter) stateRegister(group, v int) string { return e.register(1 + 6*group + v) }
func (e *vectorEmitter) messageRegister(group, i int) string {
	return e.register(wordRegisterIndex(group, i))
}
func (e *vectorEmitter) tempRegister() string { return e.register(0) }

func wordRegisterIndex(group, i int) int { return 5 + 6*group + i }

// insertUpperHalf copies one X register to the upper half of a Y register. It encodes
// the instruction as bytes, because the 386 assembler rejects four operands.
func (f *file) insertUpperHalf(src, dst int) {
	fmt.Fprintf(f, "\tBYTE $0xc4; BYTE $0xe3; BYTE $%#x; BYTE $0x38; BYTE $%#x; BYTE $1 // VINSERTI128 $1, X%d, Y%d, Y%[4]d\n",
		(15-dst)<<3|0b101, 0xc0|dst<<3|src, src, dst)
}

// emitBinaryOp writes dst = dst name src, given the instruction's SSE name.
func (e *vectorEmitter) emitBinaryOp(name, src, dst string) {
	if !e.vex {
		e.emit(name, src, dst)
		return
	}
	renamed := map[string]string{"PADDL": "PADDD"}
	if e.evex {
		renamed["PXOR"], renamed["POR"] = "PXORQ", "PORQ"
	}
	if r, ok := renamed[name]; ok {
		name = r
	}
	e.emit("V"+name, src, dst, dst)
}

// emitBinaryOpTo writes dst = a name b, preserving a.
func (e *vectorEmitter) emitBinaryOpTo(name, b, a, dst string) {
	if e.vex {
		e.emit("V"+name, b, a, dst)
		return
	}
	e.emit("MOVO", a, dst)
	e.emit(name, b, dst)
}

func (e *vectorEmitter) emitMove(src, dst string) {
	switch {
	case e.evex:
		e.emit("VMOVDQU64", src, dst)
	case e.vex:
		e.emit("VMOVDQU", src, dst)
	default:
		e.emit("MOVOU", src, dst)
	}
}

func (e *vectorEmitter) emitShuffle(name, order, reg string) {
	if e.vex {
		name = "V" + name
	}
	e.emit(name, order, reg, reg)
}

// broadcastWord fills every lane with a word from memory.
func (e *vectorEmitter) broadcastWord(src, dst string) {
	if e.vex {
		e.emit("VPBROADCASTQ", src, dst)
		return
	}
	e.emit("MOVQ", src, dst)
	e.emit("PUNPCKLQDQ", dst, dst)
}

func (e *vectorEmitter) loadState() {
	for v := range 4 {
		for g := range e.groups {
			e.broadcastWord(formatStateWord(v), e.stateRegister(g, v))
		}
	}
}

func (e *vectorEmitter) add(dst, src int) {
	for g := range e.groups {
		e.emitBinaryOp("PADDQ", e.stateRegister(g, src), e.stateRegister(g, dst))
	}
}

func (e *vectorEmitter) xor(dst, src int) {
	for g := range e.groups {
		e.emitBinaryOp("PXOR", e.stateRegister(g, src), e.stateRegister(g, dst))
	}
}

func (e *vectorEmitter) xorWord(v, word int) {
	for g := range e.groups {
		e.emitBinaryOp("PXOR", e.messageRegister(g, word), e.stateRegister(g, v))
	}
}

func (e *vectorEmitter) xorFF() {
	e.broadcastWord("ff<>(SB)", e.tempRegister())
	for g := range e.groups {
		e.emitBinaryOp("PXOR", e.tempRegister(), e.stateRegister(g, 2))
	}
}

func (e *vectorEmitter) rotate(v, bits int) {
	for g := range e.groups {
		r := e.stateRegister(g, v)
		switch {
		case bits == 32:
			e.emitShuffle("PSHUFD", "$0xb1", r)
		case e.evex:
			e.emit("VPROLQ", formatImmediate(bits), r, r)
		case bits == 16 && e.vex:
			e.emitBinaryOp("PSHUFB", "rotate16<>(SB)", r)
		case bits == 16:
			e.emitShuffle("PSHUFLW", "$0x93", r)
			e.emitShuffle("PSHUFHW", "$0x93", r)
		default:
			e.emitBinaryOpTo("PSRLQ", formatImmediate(64-bits), r, e.tempRegister())
			e.emitBinaryOp("PSLLQ", formatImmediate(bits), r)
			e.emitBinaryOp("POR", e.tempRegister(), r)
		}
	}
}
