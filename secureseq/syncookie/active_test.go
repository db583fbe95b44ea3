package syncookie_test

import (
	"bytes"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

const startTime = 100 * minute

var (
	knownKeys    = testkit.NewRandom().Bytes(32)
	flow4, flow6 = testkit.NewRandom().Flow(4), testkit.NewRandom().Flow(16)
)

// runWithKnownKeys runs f while crypto/rand returns knownKeys, so that a test can compute a correct guess.
func runWithKnownKeys(f func()) {
	original := rand.Reader
	defer func() { rand.Reader = original }()
	rand.Reader = bytes.NewReader(knownKeys)
	f()
}

func newJarWithGeneratedKeys(linuxExact bool) *testJar {
	j := &testJar{ns: startTime}
	runWithKnownKeys(func() {
		j.Jar = syncookie.New(syncookie.Config{Now: func() time.Time { return time.Unix(0, int64(j.ns)) }, LinuxExact: linuxExact})
	})
	return j
}

// acceptsCorrectGuess reports whether j accepts a correct cookie that it never made. Single and batch calls must agree.
func acceptsCorrectGuess(t *testing.T, j *testJar, linuxExact bool) bool {
	sameKeyJar := newJar(testkit.Portable, knownKeys, linuxExact, j.ns)
	cookie4, _ := sameKeyJar.makeCookie(flow4, 7, 1460)
	cookie6, _ := sameKeyJar.makeCookie(flow6, 7, 1460)
	actual := []uint16{1, 1, j.checkCookie(flow4, 7, cookie4), j.checkCookie(flow6, 7, cookie6)}
	j.CheckBatch4(actual[0:], []ack4{{Tuple: flow4.Tuple4(), ClientSeq: 7, Cookie: cookie4}})
	j.CheckBatch6(actual[1:], []ack6{{Tuple: flow6.Tuple6(), ClientSeq: 7, Cookie: cookie6}})
	require.Contains(t, [][]uint16{{0, 0, 0, 0}, {1460, 1460, 1460, 1460}, {1460, 1440, 1460, 1440}}, actual)
	return actual[0] != 0
}

func TestIdleJarRejectsEveryACK(t *testing.T) {
	for name, makeCookie := range map[string]func(*testJar){
		"Make4":      func(j *testJar) { j.makeCookie(flow4, 1, 0) },
		"Make6":      func(j *testJar) { j.makeCookie(flow6, 1, 0) },
		"MakeBatch4": func(j *testJar) { j.MakeBatch4(make([]syncookie.Reply, 1), make([]syn4, 1)) },
		"MakeBatch6": func(j *testJar) { j.MakeBatch6(make([]syncookie.Reply, 1), make([]syn6, 1)) },
	} {
		j := newJarWithGeneratedKeys(false)
		assertActive := func(active bool, stage string) {
			assert.Equal(t, [2]bool{active, active}, [2]bool{j.Active(), acceptsCorrectGuess(t, j, false)}, "%s: %s", name, stage)
		}
		j.MakeBatch4(nil, nil)
		assertActive(false, "before any cookie")
		makeCookie(j)
		assertActive(true, "after a cookie")
		j.ns = startTime + 118*second - 1
		assertActive(true, "at the end of its lifetime")
		j.ns++
		assertActive(false, "after its expiry")
		makeCookie(j)
		assertActive(true, "in a second flood")
		runWithKnownKeys(j.Rekey)
		assertActive(false, "after Rekey")
	}
}

func TestNotActiveAtTimeZero(t *testing.T) {
	j := newJarWithGeneratedKeys(false)
	j.ns = 0
	assert.False(t, j.Active())
	j.makeCookie(flow4, 1, 0)
	assert.True(t, j.Active())
}

// The idle check must never reject an unexpired cookie that this jar made.
func TestActiveWhileTheLatestCookieIsValid(t *testing.T) {
	for _, linuxExact := range []bool{false, true} {
		r := testkit.NewRandom()
		j, sameKeyJar := newJarWithGeneratedKeys(linuxExact), newJar(testkit.Portable, knownKeys, linuxExact, 0)
		cookie, _ := j.makeCookie(flow4, 7, 1460)
		for range 20_000 {
			j.ns += r.Uint64N(200*second) - 90*second // the wall clock may be set back
			sameKeyJar.ns = j.ns
			mss := sameKeyJar.checkCookie(flow4, 7, cookie)
			require.Equal(t, mss, j.checkCookie(flow4, 7, cookie))
			require.True(t, mss == 0 || j.Active(), "LinuxExact: %v", linuxExact)
			if r.IntN(3) == 0 {
				cookie, _ = j.makeCookie(flow4, 7, 1460)
			}
		}
	}
}

// Of two calls at a period boundary, the one that read the clock first may finish last.
func TestDelayedCallDoesNotShortenCookieLifetime(t *testing.T) {
	j := newJarWithGeneratedKeys(false)
	cookie, mss := j.makeCookie(flow4, 7, 1460)
	j.ns--
	j.makeCookie(flow6, 7, 1460)
	j.ns += 118 * second
	assert.Equal(t, mss, j.checkCookie(flow4, 7, cookie))
}

func TestSetKeysResetsActiveIfItGeneratesAKey(t *testing.T) {
	given := siphash.NewKey()
	for _, c := range []struct {
		keys               [2]siphash.Key
		linuxExact, active bool
	}{
		{[2]siphash.Key{}, false, false},
		{[2]siphash.Key{1: given}, false, false},
		{[2]siphash.Key{0: given}, false, true}, // it may be the key that made the cookie
		{[2]siphash.Key{}, true, false},
		{[2]siphash.Key{1: given}, true, false},
		{[2]siphash.Key{0: given}, true, true},
		{[2]siphash.Key{given, given}, true, true},
	} {
		j := newJarWithGeneratedKeys(c.linuxExact)
		j.makeCookie(flow4, 7, 1460)
		require.True(t, j.Active())
		j.SetKeys(c.keys)
		assert.Equal(t, c.active, j.Active(), "zero: %v, %v; LinuxExact: %v", c.keys[0].IsZero(), c.keys[1].IsZero(), c.linuxExact)
	}
}

func TestJarsThatMayShareKeysCheckEveryACK(t *testing.T) {
	keys := [2]siphash.Key{siphash.KeyFromBytes([16]byte(knownKeys)), siphash.KeyFromBytes([16]byte(knownKeys[16:]))}
	for name, shareKeys := range map[string]func(*testJar){
		"Keys":                        func(j *testJar) { j.Keys() },
		"SetKeys":                     func(j *testJar) { j.SetKeys(keys) },
		"SetKeys with only the first": func(j *testJar) { j.SetKeys([2]siphash.Key{keys[0]}) },
	} {
		j := newJarWithGeneratedKeys(false)
		shareKeys(j)
		assert.True(t, acceptsCorrectGuess(t, j, false), name)
		assert.False(t, j.Active(), name)
		runWithKnownKeys(j.Rekey)
		assert.False(t, acceptsCorrectGuess(t, j, false), "%s, then Rekey", name)
	}
	assert.True(t, acceptsCorrectGuess(t, newJar(testkit.Portable, knownKeys, false, startTime), false), "Config.Keys")
	assert.True(t, acceptsCorrectGuess(t, newJarWithGeneratedKeys(true), true), "LinuxExact")

	j := newJarWithGeneratedKeys(false)
	runWithKnownKeys(func() { j.SetKeys([2]siphash.Key{1: keys[1]}) })
	assert.False(t, acceptsCorrectGuess(t, j, false), "a generated key is not shared")
}
