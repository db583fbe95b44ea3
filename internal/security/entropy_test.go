package security

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

func setRandomReader(t *testing.T, r io.Reader) {
	original := rand.Reader
	t.Cleanup(func() { rand.Reader = original })
	rand.Reader = r
}

func TestEveryKeyByteComesFromCryptoRand(t *testing.T) {
	// A reader may return fewer bytes than requested.
	resetReader := func() { setRandomReader(t, iotest.OneByteReader(bytes.NewReader(secretBytes[:]))) }
	expected := [2][16]byte{[16]byte(secretBytes[:]), [16]byte(secretBytes[16:])}
	for name, generateKey := range map[string]func() siphash.Key{
		"NewKey":         siphash.NewKey,
		"New":            func() siphash.Key { return secureseq.New(secureseq.Config{}).Key() },
		"first use":      new(secureseq.Generator).Key,
		"NewResponder":   func() siphash.Key { return syncookie.NewResponder(syncookie.ResponderConfig{}).Key() },
		"zero Responder": new(syncookie.Responder).Key,
	} {
		resetReader()
		assert.Equal(t, expected[0], generateKey().Bytes(), name)
	}
	for _, generateKey := range []func() [2]siphash.Key{new(syncookie.Jar).Keys, func() [2]siphash.Key { return syncookie.New(syncookie.Config{}).Keys() }} {
		resetReader()
		keys := generateKey()
		assert.Equal(t, expected, [2][16]byte{keys[0].Bytes(), keys[1].Bytes()})
	}
	resetReader()
	assert.Equal(t,
		flow6.Numbers(md5legacy.New(md5legacy.Config{Secret: md5legacy.SecretFromBytes(secretBytes), Now: fixedClock})),
		flow6.Numbers(md5legacy.New(md5legacy.Config{Now: fixedClock})))
}

func TestEntropyFailurePanicsWithCause(t *testing.T) {
	cause := errors.New("no random number generator on this board")
	g, jar := secureseq.New(secureseq.Config{}), syncookie.New(syncookie.Config{})
	responder := syncookie.NewResponder(syncookie.ResponderConfig{})
	key, jarKeys, responderKey := g.Key(), jar.Keys(), responder.Key()
	for name, generateKey := range map[string]func(){
		"NewKey":          func() { siphash.NewKey() },
		"New":             func() { secureseq.New(secureseq.Config{}) },
		"first use":       func() { new(secureseq.Generator).TCPSequenceNumber(flow4.Tuple4()) },
		"Rekey":           g.Rekey,
		"first cookie":    func() { new(syncookie.Jar).Make4(flow4.Tuple4(), 0, 0) },
		"Jar.Rekey":       jar.Rekey,
		"NewResponder":    func() { syncookie.NewResponder(syncookie.ResponderConfig{}) },
		"first SYN":       func() { answerSYN(new(syncookie.Responder), flow4) },
		"Responder.Rekey": responder.Rekey,
		"MD5":             func() { md5legacy.New(md5legacy.Config{}) },
	} {
		setRandomReader(t, io.MultiReader(bytes.NewReader(secretBytes[:15]), iotest.ErrReader(cause)))
		func() {
			defer func() {
				err, _ := recover().(error)
				require.ErrorIs(t, err, cause, name)
			}()
			generateKey()
		}()
	}
	assert.True(t, key.Equal(g.Key()) && jarKeys[0].Equal(jar.Keys()[0]) && responderKey.Equal(responder.Key()), "a failed Rekey keeps the keys")

	// The manual's procedure for microcontrollers doesn't read crypto/rand.
	suppliedKey := siphash.KeyFromBytes([16]byte(secretBytes[:]))
	assert.NotPanics(t, func() { restoreHost(t, suppliedKey).sampleOutputs(t) })
}
