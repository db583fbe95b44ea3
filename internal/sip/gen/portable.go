package main

import "fmt"

// goEmitter keeps the state in four Go variables.
type goEmitter struct {
	*file
	wordEmitter
}

func (e *goEmitter) add(dst, src int) { fmt.Fprintf(e, "v%d += v%d\n", dst, src) }
func (e *goEmitter) xor(dst, src int) { fmt.Fprintf(e, "v%d ^= v%d\n", dst, src) }
func (e *goEmitter) xorFF()           { e.writeLine("v2 ^= 0xff") }

func (e *goEmitter) rotate(v, bits int) {
	fmt.Fprintf(e, "v%d = v%[1]d<<%d | v%[1]d>>%[3]d\n", v, bits, 64-bits)
}

func (e *goEmitter) xorWord(v, word int) { fmt.Fprintf(e, "v%d ^= m%d\n", v, word) }

// The runtime saves a goroutine's registers on its stack when it preempts it,
// which it never does in a nosplit function. The race detector's calls would spill them too.
const kernelDirectives = "//go:nosplit\n//go:norace\n"

const loadState = "s.checkInitialized()\nv0, v1, v2, v3 := s.v0, s.v1, s.v2, s.v3"

// emitCompressions loads the state, and mixes k's arguments into it.
func (e *goEmitter) emitCompressions(k kernel) {
	if k.ipv6 {
		e.writeLine("m0, m1 := LoadAddressWords(first)\nm2, m3 := LoadAddressWords(second)")
	}
	e.writeLine(loadState + "\n")
	for word := range k.words {
		emitCompression(e, word)
		e.writeLine("")
	}
}

// emitSharedPrefixKernel writes a kernel that compresses all but the last of k's words only once.
// That needs registers for two states, so without fitsTwoStates it calls k for each message instead.
func (e *goEmitter) emitSharedPrefixKernel(k kernel) {
	prefix := k
	prefix.words--
	fmt.Fprintf(e, `
// %[1]sEach replaces each of lastWords with the [%[1]s] of the message that ends in it.
//
%[4]sfunc %[1]sEach(%[2]s, lastWords []uint64) {
if !fitsTwoStates {
for i, last := range lastWords {
lastWords[i] = %[1]s(%[3]s, last)
}
return
}
`, k.name, prefix.formatParameters(), prefix.formatArguments(), kernelDirectives)
	e.emitCompressions(prefix)
	fmt.Fprintf(e, "for i, m%d := range lastWords {\nv0, v1, v2, v3 := v0, v1, v2, v3\n", prefix.words)
	emitCompression(e, prefix.words)
	emitFinalization(e)
	e.writeLine("lastWords[i] = v0\n}\n}")
}

func emitPortableKernels(f *file) {
	e := &goEmitter{file: f}
	e.ops = e
	f.writeLine("package sip")
	for _, k := range kernels {
		f.writeLine("\n" + kernelDirectives + "func go" + k.name + k.signature() + " {")
		e.emitCompressions(k)
		emitFinalization(e)
		f.writeLine("return v0\n}")
		if k.sharedPrefix {
			e.emitSharedPrefixKernel(k)
		}
	}

	emitLoop := func(signature, prologue string) {
		f.writeLine(kernelDirectives + signature + " {" + prologue + "\n" + loadState + `
var m0 uint64
for i := 0; i <= len(msg)-8; i += 8 {
m0 = Word(msg[i : i+8])`)
		emitCompression(e, 0)
		f.writeLine("}\n")
	}

	f.writeLine("\n// absorb mixes the whole words of msg into s.\n//")
	emitLoop("func absorb(s *State, msg []byte)", "")
	f.writeLine("s.v0, s.v1, s.v2, s.v3 = v0, v1, v2, v3\n}\n")

	f.writeLine("// goSum hashes msg, the end of a message of length bytes whose start s has absorbed.")
	f.writeLine("// It dispatches a long message itself, so that a short one takes a single call.\n//")
	emitLoop("func goSum(s *State, msg []byte, length int) uint64", `
if len(msg) > maxShortLength {
return sumLong(s, msg)
}
last := loadTail(msg) | Length(length)`)
	f.writeLine("m0 = last")
	emitCompression(e, 0)
	emitFinalization(e)
	f.writeLine("return v0\n}")
}
