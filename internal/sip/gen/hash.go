package main

import "fmt"

// wordOperands are the two 32-bit halves of a 64-bit word in memory. Go on 386 writes a word
// in halves, and a load that spanned both stores would stall.
type wordOperands struct{ low, high string }

// A singleEmitter hashes one message.
type singleEmitter interface {
	emitter
	loadState() // from CX
	loadWord(word wordOperands)
	storeResult(result wordOperands)
}

// emitHashKernels writes 386's single-message kernels. Each chooses its back end
// itself, so that a Go caller reaches the rounds in one call.
func emitHashKernels(f *file) {
	f.emitData("ff", []uint64{0xff})
	f.emitData("paired", pairedConstants())
	for _, k := range kernels {
		args := emitKernelHeader(f, k)
		f.emit("MOVL", args.state, "CX")
		f.emit("TESTL", "CX", "CX")
		f.emit("JEQ", "portable")
		f.emit("CMPB", "State_backend(CX)", "$const_AVX512")
		f.emit("JNE", "sse2")
		emitHash(f, pairedEmitter{f}, args)

		f.writeLine("sse2:")
		f.emit("CMPB", "State_backend(CX)", "$const_Portable")
		f.emit("JEQ", "portable")
		emitHash(f, sse2Emitter{newVectorEmitter(f, sse, 1)}, args)

		f.writeLine("portable:")
		f.emit("JMP", "·portable"+k.name+"(SB)")
	}
}

// arguments are the operands of a kernel's arguments and its result.
type arguments struct {
	state     string
	addresses []string
	words     []wordOperands
	result    wordOperands
}

func emitKernelHeader(f *file, k kernel) (args arguments) {
	fr := frame{arch: f.arch}
	args.state = fr.addPointer("s")
	for _, name := range k.addressArguments() {
		args.addresses = append(args.addresses, fr.addPointer(name))
	}
	for _, name := range k.wordArguments() {
		args.words = append(args.words, fr.addWord(name))
	}
	args.result = fr.addWord("h")
	f.emitFunctionHeader(k.name, fr)
	return args
}

// emitHash writes one back end of a kernel.
func emitHash(f *file, e singleEmitter, args arguments) {
	compressWord := func(word wordOperands) {
		e.loadWord(word)
		emitCompression(e, 0)
	}
	e.loadState()
	for _, addressReg := range args.addresses {
		f.emit("MOVL", addressReg, "AX")
		for _, offset := range []int{0, 8} {
			compressWord(wordOperands{fmt.Sprintf("%d(AX)", offset), fmt.Sprintf("%d(AX)", offset+4)})
		}
	}
	for _, word := range args.words {
		compressWord(word)
	}
	emitFinalization(e)
	e.storeResult(args.result)
	f.emit("RET")
}
