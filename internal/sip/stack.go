package sip

import (
	"math/bits"
	"runtime"
)

// With 32-bit registers the Go kernels keep some of their state in their frames,
// where a later traceback could print it. The rounds are invertible, so the state is as secret as the key.
const spillsState = bits.UintSize == 32

// fitsTwoStates is true where a test in internal/buildcheck shows that the kernels with
// a shared prefix keep both states in registers. On s390x they would spill a word.
const fitsTwoStates = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

// ClearedBytes is how much stack [ClearFrame] overwrites. A test in internal/buildcheck
// checks that every kernel's frames fit in it.
const ClearedBytes = 192

// KeepAlive makes the compiler write b, which it would otherwise eliminate as a dead store. It
// takes a slice because under -asan a variable moves to the heap if an unsafe.Pointer points to it.
//
//go:noinline
func KeepAlive(b []byte) {}
