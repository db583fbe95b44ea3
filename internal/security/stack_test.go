package security

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// A traceback prints each frame's argument slots, including stale words. So no
// call may leave a key, or state from which it can be recovered, in the stack beyond its caller.

// A testEnvironment has keys that no goroutine's stack has yet held.
type testEnvironment struct {
	keyBytes                 [64]byte
	key, newKey              siphash.Key
	generator, zeroGenerator *secureseq.Generator
	jar, zeroJar             *syncookie.Jar
	responder, zeroResponder *syncookie.Responder
	md5                      *md5legacy.Generator
	initialKeys              []siphash.Key
}

func newTestEnvironment(b testkit.Backend) *testEnvironment {
	env := &testEnvironment{zeroGenerator: new(secureseq.Generator), zeroJar: new(syncookie.Jar), zeroResponder: new(syncookie.Responder)}
	rand.Read(env.keyBytes[:])
	env.key = b.Key([16]byte(env.keyBytes[16:]))
	env.initialKeys = []siphash.Key{env.key, b.Key([16]byte(env.keyBytes[32:])), b.Key([16]byte(env.keyBytes[48:]))}
	env.generator = secureseq.New(secureseq.Config{Key: env.key, Timestamps: secureseq.TimestampsPerHost})
	env.jar = syncookie.New(syncookie.Config{Keys: [2]siphash.Key(env.initialKeys[1:])})
	env.responder = syncookie.NewResponder(syncookie.ResponderConfig{Key: env.key, SharedKey: true})
	env.md5 = md5legacy.New(md5legacy.Config{Secret: md5legacy.SecretFromBytes(env.keyBytes)})
	return env
}

// listKeyFragments returns the 8-byte words of every key, and of its initial SipHash state.
func (env *testEnvironment) listKeyFragments() (fragments []uint64) {
	jar, zeroJar := env.jar.Keys(), env.zeroJar.Keys()
	currentKeys := []siphash.Key{env.newKey, env.generator.Key(), env.zeroGenerator.Key(), env.responder.Key(), env.zeroResponder.Key()}
	for _, k := range slices.Concat(env.initialKeys, currentKeys, jar[:], zeroJar[:]) {
		if !k.IsZero() {
			b := k.Bytes()
			k0, k1 := binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])
			fragments = append(fragments, k0, k1, k0^0x736f6d6570736575, k1^0x646f72616e646f6d, k0^0x6c7967656e657261, k1^0x7465646279746573)
		}
	}
	for i := 0; i < len(env.keyBytes); i += 8 {
		fragments = append(fragments, binary.LittleEndian.Uint64(env.keyBytes[i:]))
	}
	for _, fragment := range fragments { // as a big-endian machine would read the bytes
		fragments = append(fragments, bits.ReverseBytes64(fragment))
	}
	return fragments
}

var longMessage = make([]byte, 70_000)

func newPickCall(algorithm ephemeral.Algorithm) func(*testEnvironment) {
	return func(env *testEnvironment) {
		p, _ := ephemeral.NewPicker(ephemeral.Config{Generator: env.generator, Algorithm: algorithm})
		p.Pick(flow6.Local.Addr(), flow6.Remote, acceptAnyPort)
		p.PickUnconnected(acceptAnyPort)
	}
}

var keyHandlingCalls = map[string]func(*testEnvironment){
	"NewKey":           func(env *testEnvironment) { env.newKey = siphash.NewKey() },
	"KeyFromBytes":     func(env *testEnvironment) { env.newKey = siphash.KeyFromBytes(*(*[16]byte)(env.keyBytes[:])) },
	"Derive":           func(env *testEnvironment) { env.newKey = env.key.Derive(1) },
	"Equal":            func(env *testEnvironment) { env.key.Equal(env.initialKeys[1]) },
	"Sum1u32":          func(env *testEnvironment) { env.key.Sum1u32(0) },
	"Sum4u64":          func(env *testEnvironment) { env.key.Sum4u64(0, 0, 0, 0) },
	"short Sum64":      func(env *testEnvironment) { env.key.Sum64(longMessage[:50]) },
	"long Sum64":       func(env *testEnvironment) { env.key.Sum64(longMessage[:1500]) },
	"very long Sum64":  func(env *testEnvironment) { env.key.Sum64(longMessage) },
	"SumBatch":         func(env *testEnvironment) { env.key.SumBatch(make([]uint64, 41), longMessage, 20) },
	"New":              func(env *testEnvironment) { env.zeroGenerator = secureseq.New(secureseq.Config{}) },
	"New with a key":   func(env *testEnvironment) { env.zeroGenerator = secureseq.New(secureseq.Config{Key: env.key}) },
	"first use":        func(env *testEnvironment) { env.zeroGenerator.TCPSequenceNumber(flow4.Tuple4()) },
	"Generator.Key":    func(env *testEnvironment) { env.zeroGenerator.Key() },
	"Generator.SetKey": func(env *testEnvironment) { env.generator.SetKey(env.initialKeys[1]) },
	"Generator.Rekey":  func(env *testEnvironment) { env.generator.Rekey() },
	"TCP in IPv4":      func(env *testEnvironment) { env.generator.TCP(flow4.Local, flow4.Remote) },
	"TCP in IPv6":      func(env *testEnvironment) { env.generator.TCP(flow6.Local, flow6.Remote) },
	"DCCP":             func(env *testEnvironment) { env.generator.DCCP(flow4.Local, flow4.Remote) },
	"port offset":      func(env *testEnvironment) { env.generator.IPv4PortEphemeral([4]byte{}, [4]byte{}, 0) },
	"batch of ISNs": func(env *testEnvironment) {
		env.generator.TCPv6SequenceNumbers(make([]secureseq.ISN, 41), make([]secureseq.Tuple6, 41))
	},
	"PerDestination":  newPickCall(ephemeral.PerDestination),
	"LinuxDoubleHash": newPickCall(ephemeral.LinuxDoubleHash),
	"LinuxSimpleHash": newPickCall(ephemeral.LinuxSimpleHash),
	"later cycles' ports": func(env *testEnvironment) {
		p, _ := ephemeral.NewPicker(ephemeral.Config{Generator: env.generator, Low: 1, High: 100})
		for range 150 {
			p.Pick(flow4.Local.Addr(), flow4.Remote, acceptAnyPort)
		}
	},
	"new jar":      func(env *testEnvironment) { env.zeroJar = syncookie.New(syncookie.Config{}) },
	"first cookie": func(env *testEnvironment) { env.zeroJar.Make4(flow4.Tuple4(), 0, 0) },
	"Jar.Keys":     func(env *testEnvironment) { env.zeroJar.Keys() },
	"Jar.SetKeys":  func(env *testEnvironment) { env.jar.SetKeys([2]siphash.Key{env.key}) },
	"Jar.Rekey":    func(env *testEnvironment) { env.jar.Rekey() },
	"Make":         func(env *testEnvironment) { env.jar.Make(flow6.Local, flow6.Remote, 0, 0) },
	"Check":        func(env *testEnvironment) { env.jar.Check(flow4.Local, flow4.Remote, 0, 0) },
	"MakeBatch": func(env *testEnvironment) {
		env.jar.MakeBatch4(make([]syncookie.Reply, 41), make([]syncookie.SYN[secureseq.Tuple4], 41))
	},
	"CheckBatch": func(env *testEnvironment) {
		env.jar.CheckBatch6(make([]uint16, 41), make([]syncookie.ACK[secureseq.Tuple6], 41))
	},
	"new LinuxExact jar": func(env *testEnvironment) {
		env.zeroJar = syncookie.New(syncookie.Config{Keys: [2]siphash.Key{env.key}, LinuxExact: true})
	},
	"NewResponder":     func(env *testEnvironment) { env.zeroResponder = syncookie.NewResponder(syncookie.ResponderConfig{}) },
	"first SYN":        func(env *testEnvironment) { answerSYN(env.zeroResponder, flow4) },
	"Responder.Key":    func(env *testEnvironment) { env.zeroResponder.Key() },
	"Responder.SetKey": func(env *testEnvironment) { env.responder.SetKey(env.initialKeys[1]) },
	"Responder.Rekey":  func(env *testEnvironment) { env.responder.Rekey() },
	"AnswerSYN":        func(env *testEnvironment) { answerSYN(env.responder, flow6) },
	"AcceptACK": func(env *testEnvironment) {
		env.responder.AcceptACK(flow4.Local, flow4.Remote, answerSYN(env.responder, flow4))
	},
	"ValidateACK":     func(env *testEnvironment) { validateACK(env.responder, flow6, syncookie.ACKSegment{}) },
	"SecretFromBytes": func(env *testEnvironment) { md5legacy.SecretFromBytes(env.keyBytes) },
	"MD5 in IPv4":     func(env *testEnvironment) { env.md5.TCPSequenceNumber(secureseq.Tuple4{}) },
	"MD5 in IPv6":     func(env *testEnvironment) { env.md5.TCPv6SequenceNumber(secureseq.Tuple6{}) },
	"MD5 port offset": func(env *testEnvironment) { env.md5.IPv4PortEphemeral([4]byte{}, [4]byte{}, 0) },
	"gVisor's ISNs":   func(env *testEnvironment) { netstack.NewISNGenerator((*[16]byte)(env.keyBytes[:]), readZeroClock) },
	"gVisor's cookies": func(env *testEnvironment) {
		netstack.NewCookieResponder((*[16]byte)(env.keyBytes[:]), readZeroClock, 7)
	},
	"gVisor's ports": func(env *testEnvironment) {
		ports := netstack.NewPortAllocator(leakyReader{env}, readZeroClock, func() (low, high uint16) { return 1, 2 })
		ports.Pick(netstack.Tuple{}, func(uint16) bool { return true })
	},
}

func readZeroClock() time.Duration { return 0 }

// A leakyReader copies a key through its own frame, as a stack's SecureRNG may.
type leakyReader struct{ *testEnvironment }

func (r leakyReader) Read(b []byte) (n int, err error) {
	testkit.CallAtDepth(100, func() { key := [16]byte(r.keyBytes[:]); sip.KeepAlive(key[:]); n = copy(b, key[:]) })
	return n, nil
}

// leakKey is the negative control: it leaves a key on the stack.
func leakKey(env *testEnvironment) {
	testkit.CallAtDepth(4, func() { b := env.key.Bytes(); sip.KeepAlive(b[:]) })
}

func leavesKeyOnStack(env *testEnvironment, call func(*testEnvironment)) bool {
	words := testkit.CaptureStackResidue(func() { call(env) })
	return slices.ContainsFunc(env.listKeyFragments(), func(fragment uint64) bool {
		return slices.Contains(words, uint32(fragment)) || slices.Contains(words, uint32(fragment>>32))
	})
}

// reproducesTwice excludes chance matches, and the registers that the runtime saves when it preempts a goroutine.
func reproducesTwice(detect func() bool) bool {
	first := detect()
	return first && detect()
}

func TestNoCallLeavesKeyOnStack(t *testing.T) {
	testkit.RunOnEachBackendSerially(t, func(t *testing.T, b testkit.Backend) {
		require.True(t, leavesKeyOnStack(newTestEnvironment(b), leakKey))
		for name, call := range keyHandlingCalls {
			assert.False(t, reproducesTwice(func() bool { return leavesKeyOnStack(newTestEnvironment(b), call) }), name)
		}
	})
}

// These calls have the key on the stack from the start. If they made the stack
// grow, as secret.RunAndZeroStack may, another goroutine would get the old one.
func TestCallsWithKeyArgumentUseLittleStack(t *testing.T) {
	assert.Less(t, testkit.MeasureStackDepth(func() { siphash.KeyFromBytes([16]byte{}) }), 2<<10)
	assert.Less(t, testkit.MeasureStackDepth(func() { md5legacy.SecretFromBytes([64]byte{}) }), 2<<10)
}

//go:noinline
func panicWithAddrPorts(local, remote netip.AddrPort) { panic("refused") }

// leavesKeyInTraceback makes call on a new goroutine, whose stack has yet to grow,
// and then panics further down.
func leavesKeyInTraceback(env *testEnvironment, call func(*testEnvironment), depth int) bool {
	text := make(chan string)
	go testkit.CallAtDepth(depth, func() {
		call(env)
		defer func() { recover(); text <- string(debug.Stack()) }()
		testkit.CallAtDepth(depth%32, func() { panicWithAddrPorts(flow4.Local, flow4.Remote) })
	})
	traceback := <-text
	return slices.ContainsFunc(env.listKeyFragments(), func(fragment uint64) bool {
		return strings.Contains(traceback, fmt.Sprintf("%#x", fragment))
	})
}

func TestTracebacksRevealNoKey(t *testing.T) {
	if bits.UintSize == 32 || runtime.GOARCH == "s390x" {
		t.Skip("here every argument slot is written, so a traceback shows no stale words")
	}
	best, controlDetected := testkit.Backend(sip.Best), false
	for depth := range 64 {
		controlDetected = controlDetected || leavesKeyInTraceback(newTestEnvironment(best), leakKey, depth)
		if testing.Short() && depth%8 != 0 {
			continue
		}
		for name, call := range keyHandlingCalls {
			assert.False(t, reproducesTwice(func() bool { return leavesKeyInTraceback(newTestEnvironment(best), call, depth) }), "%s at depth %d", name, depth)
		}
	}
	assert.True(t, controlDetected)
}

type hashKeys struct {
	sip *sip.State
	md5 *md5legacy.Generator
}

// callBelowPadding keeps hash's frames beyond the calls that -race and -asan add after it, which would overwrite them.
//
//go:noinline
//go:norace
func callBelowPadding(hash func(hashKeys) uint64, k hashKeys) uint64 {
	var padding [1 << 10]byte
	sip.KeepAlive(padding[:])
	return hash(k)
}

// The rounds of either hash are invertible, so their state also reveals the key.
// Here nothing on the stack may depend on the key, except the results.
func TestNoHashLeavesStateOnStack(t *testing.T) {
	var addr [16]byte
	var batch [41]uint64
	hashes := map[string]func(k hashKeys) uint64{
		"Hash1":    func(k hashKeys) uint64 { return sip.Hash1(k.sip, 1) },
		"Hash2":    func(k hashKeys) uint64 { return sip.Hash2(k.sip, 1, 2) },
		"Hash3":    func(k hashKeys) uint64 { return sip.Hash3(k.sip, 1, 2, 3) },
		"Hash4":    func(k hashKeys) uint64 { return sip.Hash4(k.sip, 1, 2, 3, 4) },
		"Hash5":    func(k hashKeys) uint64 { return sip.Hash5(k.sip, 1, 2, 3, 4, 5) },
		"HashIPv6": func(k hashKeys) uint64 { return sip.HashIPv6(k.sip, &addr, &addr, 5) },
		"Hash6":    func(k hashKeys) uint64 { return sip.Hash6(k.sip, 1, 2, 3, 4, 5, 6) },
		"Hash3Each": func(k hashKeys) uint64 {
			clear(batch[:3]) // equal messages
			sip.Hash3Each(k.sip, 1, 2, batch[:3])
			return batch[0]
		},
		"Hash6Each": func(k hashKeys) uint64 {
			clear(batch[:3])
			sip.Hash6Each(k.sip, 1, 2, 3, 4, 5, batch[:3])
			return batch[0]
		},
		"SumBatch": func(k hashKeys) uint64 {
			siphash.Key(sip.KeyOf(k.sip)).SumBatch(batch[:], longMessage, 20) // equal messages
			return batch[0]
		},
		"MD5 in IPv4": func(k hashKeys) uint64 { return packISN(k.md5.TCPSequenceNumber(secureseq.Tuple4{})) },
		"MD5 in IPv6": func(k hashKeys) uint64 { return packISN(k.md5.TCPv6SequenceNumber(secureseq.Tuple6{})) },
	}
	for _, size := range []int{0, 50, 1500, len(longMessage)} {
		hashes[fmt.Sprint("Sum of ", size)] = func(k hashKeys) uint64 { return sip.Sum(k.sip, longMessage[:size]) }
	}
	testkit.RunOnEachBackendSerially(t, func(t *testing.T, b testkit.Backend) {
		captureResidue := func(hash func(hashKeys) uint64, keyBytes [64]byte) (result uint64, words []uint32) {
			k := hashKeys{new(sip.State), md5legacy.New(md5legacy.Config{Secret: md5legacy.SecretFromBytes(keyBytes), Now: testkit.NewFixedClock(0)})}
			k.sip.Init((*[16]byte)(keyBytes[:]), sip.Backend(b))
			words = testkit.CaptureStackResidue(func() { result = callBelowPadding(hash, k) })
			return result, words
		}
		r := testkit.NewRandom()
		leaksState := func(hash func(hashKeys) uint64) bool {
			key, otherKey := [64]byte(r.Bytes(64)), [64]byte(r.Bytes(64))
			result, first := captureResidue(hash, key)
			var keyDependentIndexes []int
			for i, word := range first {
				if word != uint32(result) && word != uint32(result>>32) {
					keyDependentIndexes = append(keyDependentIndexes, i)
				}
			}
			// Repetition separates key-dependent words from nondeterministic ones: addresses, and
			// the frames of a sync.Pool, which takes random paths under -race.
			for range 8 {
				_, other := captureResidue(hash, otherKey)
				_, repeated := captureResidue(hash, key)
				keyDependentIndexes = slices.DeleteFunc(keyDependentIndexes, func(i int) bool { return first[i] != repeated[i] || first[i] == other[i] })
				if len(keyDependentIndexes) == 0 {
					return false
				}
			}
			return true
		}
		require.True(t, leaksState(func(k hashKeys) uint64 { s := *k.sip; return sip.Hash1(&s, 0) }))
		for name, hash := range hashes {
			assert.False(t, reproducesTwice(func() bool { return leaksState(hash) }), name)
		}
	})
}

func packISN(isn secureseq.ISN) uint64 { return uint64(isn.Seq) | uint64(isn.TSOffset)<<32 }
