package security

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

var flow4, flow6 = testkit.NewRandom().Flow(4), testkit.NewRandom().Flow(16)

func TestZeroValuesGenerateDistinctKeys(t *testing.T) {
	var g secureseq.Generator
	g.SetKey(siphash.Key{})
	keys := []siphash.Key{
		siphash.KeyFromBytes([16]byte{}), g.Key(), secureseq.Default().Key(),
		new(secureseq.Generator).Key(), new(secureseq.Generator).Key(), secureseq.New(secureseq.Config{}).Key(),
		new(syncookie.Responder).Key(), new(syncookie.Responder).Key(), syncookie.NewResponder(syncookie.ResponderConfig{}).Key(),
	}
	for _, jar := range []*syncookie.Jar{{}, {}, syncookie.New(syncookie.Config{})} {
		pair := jar.Keys()
		keys = append(keys, pair[:]...)
	}
	for i, k := range keys {
		assert.False(t, k.IsZero() || slices.ContainsFunc(keys[:i], k.Equal), "key %d", i)
	}
}

func TestConcurrentFirstCallsUseOneKey(t *testing.T) {
	for range 500 {
		var g secureseq.Generator
		var jar syncookie.Jar
		var responder syncookie.Responder
		var offsets, cookies [4]uint32
		var acks [4]syncookie.ACKSegment
		testkit.RunConcurrently(len(offsets), func(i int) {
			if i%2 == 1 { // a first IPv6 call must not change the key of IPv4
				flow6.Numbers(&g)
				jar.Make6(flow6.Tuple6(), 1, 1460)
				answerSYN(&responder, flow6)
			}
			offsets[i] = flow4.Numbers(&g).TSOffset
			cookies[i], _ = jar.Make4(flow4.Tuple4(), 1, 1460)
			acks[i] = answerSYN(&responder, flow4)
		})
		flow6.Numbers(&g)
		for i := range offsets {
			_, ok := jar.Check4(flow4.Tuple4(), 1, cookies[i])
			require.True(t, ok)
			require.NoError(t, validateACK(&responder, flow4, acks[i]))
			require.Equal(t, flow4.Numbers(&g).TSOffset, offsets[i])
		}
	}
}

func TestProcessesHaveDistinctDefaultKeys(t *testing.T) {
	if os.Getenv("NETSEQ_CHILD") != "" {
		fmt.Println(flow4.Numbers(secureseq.Default()).TSOffset, flow6.Numbers(secureseq.Default()).TSOffset)
		os.Exit(0)
	}
	runChild := func() string {
		cmd := exec.Command(os.Args[0], "-test.run=^TestProcessesHaveDistinctDefaultKeys$")
		cmd.Env = append(os.Environ(), "NETSEQ_CHILD=1")
		out, err := cmd.Output()
		testkit.RequireCapability(t, "exec", err) // fails under QEMU's user mode
		require.Regexp(t, `^\d+ \d+\n$`, string(out))
		return string(out)
	}
	assert.NotEqual(t, runChild(), runChild())
}

// A host is everything that a snapshot would clone.
type host struct {
	*secureseq.Generator
	picker    *ephemeral.Picker
	jar       *syncookie.Jar
	responder *syncookie.Responder
}

func restoreHost(t *testing.T, key siphash.Key) host {
	g := secureseq.New(secureseq.Config{Key: key.Derive(2), Now: fixedClock})
	p, err := ephemeral.NewPicker(ephemeral.Config{Generator: g})
	require.NoError(t, err)
	jar := syncookie.New(syncookie.Config{Keys: [2]siphash.Key{key.Derive(0)}, Now: fixedClock})
	return host{g, p, jar, syncookie.NewResponder(syncookie.ResponderConfig{Key: key.Derive(1), Now: fixedClock})}
}

func (h host) rekeyAll() {
	h.Rekey()
	h.jar.Rekey()
	h.responder.Rekey()
}

// sampleOutputs returns four of each kind of number, so that two hosts don't match by chance.
func (h host) sampleOutputs(t *testing.T) (kinds [8][4]uint64) {
	r := testkit.NewRandom()
	for i := range 4 {
		f := r.Flow(4 + i%2*12)
		n := f.Numbers(h)
		port, err1 := h.picker.Pick(f.Local.Addr(), f.Remote, acceptAnyPort)
		unconnected, err2 := h.picker.PickUnconnected(acceptAnyPort)
		cookie, _, err3 := h.jar.Make(f.Local, f.Remote, 1, 1460)
		require.Equal(t, []error{nil, nil, nil}, []error{err1, err2, err3})
		ack := answerSYN(h.responder, f)
		h.responder.AcceptACK(f.Local, f.Remote, ack) // uses the replay cache; a concurrent Rekey may invalidate ack
		for kind, v := range []uint64{uint64(n.Seq), uint64(n.TSOffset), n.DCCP, n.PortOffset, uint64(port), uint64(unconnected), uint64(cookie), uint64(ack.Ack)} {
			kinds[kind][i] = v
		}
	}
	return kinds
}

func TestClonesDivergeAfterRekey(t *testing.T) {
	key := siphash.NewKey()
	a, b := restoreHost(t, key), restoreHost(t, key)
	require.Equal(t, a.sampleOutputs(t), b.sampleOutputs(t))
	a.rekeyAll()
	b.rekeyAll()
	outputsA, outputsB := a.sampleOutputs(t), b.sampleOutputs(t)
	for kind := range outputsA {
		assert.NotEqual(t, outputsA[kind], outputsB[kind], "kind %d", kind)
	}
}

// Per-host ISNs and Linux's cookies hash twice, and batches many times.
func TestNoCallMixesTwoKeys(t *testing.T) {
	const batch = 301
	tuples, syns := slices.Repeat([]secureseq.Tuple6{flow6.Tuple6()}, batch), make([]syncookie.SYN[secureseq.Tuple4], batch)
	type results struct {
		single4, single6 secureseq.ISN
		batch            [batch]secureseq.ISN
		cookie           uint32
		replies          [batch]syncookie.Reply
		ack              syncookie.ACKSegment
	}
	g := secureseq.New(secureseq.Config{Now: fixedClock, Timestamps: secureseq.TimestampsPerHost})
	jar, linux := syncookie.New(syncookie.Config{Now: fixedClock}), syncookie.New(syncookie.Config{Now: fixedClock, LinuxExact: true})
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Now: fixedClock})
	call := func() (r results) {
		r.ack = answerSYN(responder, flow4)
		r.single4, r.single6 = g.TCPSequenceNumber(flow4.Tuple4()), g.TCPv6SequenceNumber(tuples[0])
		g.TCPv6SequenceNumbers(r.batch[:], tuples)
		r.cookie, _ = linux.Make4(flow4.Tuple4(), 1, 1460)
		jar.MakeBatch4(r.replies[:], syns)
		return r
	}
	keys := [2][2]siphash.Key{{siphash.NewKey(), siphash.NewKey()}, {siphash.NewKey(), siphash.NewKey()}}
	setKeys := func(i int) {
		g.SetKey(keys[i%2][0])
		responder.SetKey(keys[i%2][1])
		jar.SetKeys(keys[i%2])
		linux.SetKeys(keys[i%2])
	}
	setKeys(0)
	a := call()
	setKeys(1)
	b := call()

	var done atomic.Bool
	testkit.RunConcurrently(2, func(goroutineIndex int) {
		for i := 0; goroutineIndex == 0 && !done.Load(); i++ {
			setKeys(i)
			runtime.Gosched()
		}
		for i := 0; goroutineIndex == 1 && i < 1000 && !t.Failed(); i++ {
			r := call()
			assert.True(t, r.single4 == a.single4 || r.single4 == b.single4)
			assert.True(t, r.single6 == a.single6 || r.single6 == b.single6)
			assert.True(t, r.batch == a.batch || r.batch == b.batch)
			assert.True(t, r.cookie == a.cookie || r.cookie == b.cookie)
			assert.True(t, r.replies == a.replies || r.replies == b.replies)
			assert.True(t, r.ack == a.ack || r.ack == b.ack)
		}
		done.Store(true)
	})
}

// This test is mainly for the race detector.
func TestRekeyUnderLoad(t *testing.T) {
	h := restoreHost(t, siphash.NewKey())
	first := h.sampleOutputs(t)
	testkit.RunConcurrently(3, func(goroutineIndex int) {
		for range 200 {
			if goroutineIndex == 0 {
				h.rekeyAll()
			} else {
				h.sampleOutputs(t)
			}
		}
	})
	for kind, outputs := range h.sampleOutputs(t) {
		assert.NotEqual(t, first[kind], outputs, "kind %d", kind)
	}
}
