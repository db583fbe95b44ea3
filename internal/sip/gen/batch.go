package main

import (
	"fmt"
	"math/bits"
)

// emitBatchKernels writes the kernels that batch_amd64.go and batch_386.go declare.
func emitBatchKernels(f *file) {
	f.emitData("ff", []uint64{0xff})
	const low, high = 0x0504030201000706, 0x0d0c0b0a09080f0e
	f.emitData("rotate16", []uint64{low, high, low, high})
	if f.arch == amd64 {
		emitBatchKernel("AVX512", newVectorEmitter(f, avx512, 4))
		emitBatchKernel("AVX512", newVectorEmitter(f, avx512, 2))
		emitBatchKernel("AVX2", newVectorEmitter(f, avx2, 2))
	} else {
		emitBatchKernel("SSSE3", newVectorEmitter(f, sse, 1))
	}
	emitBatchKernel("AVX2", newVectorEmitter(f, avx2, 1))
	emitBatchKernel("AVX512", newVectorEmitter(f, avx512, 1))
	emitBatchKernel("AVX512", newVectorEmitter(f, avx512x4, 1))
}

// The general registers of a batch kernel. CX is scratch, because on 386 the
// assembler may use it to address a table. Other values stay in the argument slots.
const (
	recordReg  = "SI" // in the first record of this pass
	addressReg = "AX"
	stride2Reg = "BX" // two records
	stride6Reg = "DX" // six records
	chunkReg   = "DI"
)

// emitBatchKernel writes a kernel that follows a Layout. It loads 16 bytes at a
// time from each record, those of even records into one register and those of
// odd ones into another. Interleaving the two gives two message words, in
// record order, without a gather.
func emitBatchKernel(backend string, e *vectorEmitter) {
	fr := frame{arch: e.arch}
	state, layout := fr.addPointer("s"), fr.addPointer("l")
	dst, src := fr.addPointer("dst"), fr.addPointer("src")
	passes, addend := fr.addPointer("passes"), fr.addSlot("addend", 4)
	remaining := "R8" // counts direct chunks, then shuffled words
	if e.arch == i386 {
		remaining = "BP"
	}
	loadLayoutField := func(field, reg string) {
		e.emit("MOV*", layout, "CX")
		e.emit("MOV*", "Layout_"+field+"(CX)", reg)
	}

	e.emitFunctionHeader(fmt.Sprintf("batch%sx%d", backend, e.lanes*e.groups), fr)
	loadLayoutField("stride", stride2Reg)
	e.emit("ADD*", stride2Reg, stride2Reg)
	e.emit("LEA*", "("+stride2Reg+")("+stride2Reg+"*2)", stride6Reg)
	if e.evex {
		for i := 1; i < e.lanes/2; i++ {
			e.emit("MOVL", formatImmediate(0xf<<(4*i)), "CX")
			e.emit("KMOVW", "CX", fmt.Sprint("K", i))
		}
	}

	e.writeLine("pass:")
	e.emit("MOV*", state, "CX")
	e.loadState()
	e.emit("MOV*", src, recordReg)
	loadLayoutField("directChunks", remaining)
	e.emit("TEST*", remaining, remaining)
	e.emit("JEQ", "startShuffled")
	e.writeLine("direct:")
	e.emit("MOV*", recordReg, addressReg)
	e.loadRecords(0)
	e.emit("MOV*", stride2Reg, addressReg)
	e.emit("SHR*", "$1", addressReg)
	e.emit("ADD*", recordReg, addressReg)
	e.loadRecords(1)
	e.interleaveRecords()
	emitCompression(e, 0)
	emitCompression(e, 1)
	e.emit("ADD*", "$16", recordReg)
	e.emit("DEC*", remaining)
	e.emit("JNE", "direct")

	e.writeLine("startShuffled:")
	e.emit("MOV*", src, recordReg)
	loadLayoutField("shuffledWords", remaining)
	e.emit("LEA*", "Layout_chunks(CX)", chunkReg)
	e.writeLine("shuffled:")
	for parity := range 2 {
		e.emit("MOV*", fmt.Sprintf("(chunk_offset+%d)(%s)", e.ptrSize*parity, chunkReg), addressReg)
		e.emit("ADD*", recordReg, addressReg)
		e.loadRecords(parity)
		e.broadcast16Bytes(fmt.Sprintf("(chunk_shuffle+%d)(%s)", 16*parity, chunkReg), e.tempRegister())
		for g := range e.groups {
			e.emitBinaryOp("PSHUFB", e.tempRegister(), e.messageRegister(g, parity))
		}
	}
	e.interleaveRecords()
	for word := range 2 {
		e.broadcastWord(fmt.Sprintf("(chunk_constant+%d)(%s)", 8*word, chunkReg), e.tempRegister())
		for g := range e.groups {
			e.emitBinaryOp("POR", e.tempRegister(), e.messageRegister(g, word))
		}
		emitCompression(e, word)
		e.emit("DEC*", remaining)
		e.emit("JEQ", "finalize")
	}
	e.emit("ADD*", "$chunk__size", chunkReg)
	e.emit("JMP", "shuffled")

	e.writeLine("finalize:")
	emitFinalization(e)
	if e.vex {
		e.emit("VMOVSS", addend, "X0")
		e.emit("VPBROADCASTQ", "X0", e.tempRegister())
	} else {
		e.emit("MOVL", addend, "X0")
		e.emit("PUNPCKLQDQ", "X0", "X0")
	}
	e.emit("MOV*", dst, addressReg)
	for g := range e.groups {
		e.emitBinaryOp("PADDL", e.tempRegister(), e.stateRegister(g, 0))
		e.emitMove(e.stateRegister(g, 0), fmt.Sprintf("%d(%s)", 8*e.lanes*g, addressReg))
	}
	// The last pass stops here, so no argument ever points past its slice.
	e.emit("DEC*", passes)
	e.emit("JEQ", "done")
	e.emit("ADD*", formatImmediate(8*e.lanes*e.groups), dst)
	e.emit("MOV*", stride2Reg, addressReg)
	e.emit("SHL*", formatImmediate(bits.TrailingZeros(uint(e.lanes*e.groups/2))), addressReg)
	e.emit("ADD*", addressReg, recordReg)
	e.emit("MOV*", recordReg, src)
	// Some hardware prefetchers don't detect the lanes' strided loads as a stream.
	// A prefetch never faults, so it may address memory past the end of the records.
	e.writeLine("prefetch:")
	e.emit("PREFETCHT0", "2048("+recordReg+")")
	e.emit("ADD*", "$64", recordReg)
	e.emit("SUB*", "$64", addressReg)
	e.emit("JGT", "prefetch")
	e.emit("JMP", "pass")
	e.writeLine("done:")
	if e.vex {
		e.emit("VZEROUPPER")
	}
	e.emit("RET")
}

// loadRecords fills one message register of each group with the 16 bytes at
// address and those of every second record after it.
func (e *vectorEmitter) loadRecords(parity int) {
	indexes := []string{"", "(" + stride2Reg + "*1)", "(" + stride2Reg + "*2)", "(" + stride6Reg + "*1)"}
	for g := range e.groups {
		if g > 0 {
			e.emit("LEA*", fmt.Sprintf("(%s)(%s*%d)", addressReg, stride2Reg, e.lanes/2), addressReg)
		}
		dst := e.messageRegister(g, parity)
		for i, index := range indexes[:e.lanes/2] {
			src := "(" + addressReg + ")" + index
			switch {
			case i == 0:
				e.broadcast16Bytes(src, dst)
			case e.evex:
				// A masked load, because the 386 assembler rejects the four operands of an insert.
				e.emit("VBROADCASTI32X4", src, fmt.Sprint("K", i), dst)
			case e.arch == i386:
				e.emit("VMOVDQU", src, xmm(0))
				e.insertUpperHalf(0, wordRegisterIndex(g, parity))
			default:
				e.emit("VINSERTI128", "$1", src, dst, dst)
			}
		}
	}
}

// broadcast16Bytes fills a register with copies of 16 bytes from memory.
func (e *vectorEmitter) broadcast16Bytes(src, dst string) {
	switch {
	case e.lanes == 2:
		e.emitMove(src, dst)
	case e.evex:
		e.emit("VBROADCASTI32X4", src, dst)
	default:
		e.emit("VBROADCASTI128", src, dst)
	}
}

// interleaveRecords converts the even and the odd records' bytes to a first and a second word.
func (e *vectorEmitter) interleaveRecords() {
	for g := range e.groups {
		even, odd := e.messageRegister(g, 0), e.messageRegister(g, 1)
		e.emitBinaryOpTo("PUNPCKHQDQ", odd, even, e.tempRegister())
		e.emitBinaryOp("PUNPCKLQDQ", odd, even)
		e.emitMove(e.tempRegister(), odd)
	}
}
