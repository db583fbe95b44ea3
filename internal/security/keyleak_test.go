package security

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

var secretBytes = [64]byte(testkit.NewRandom().Bytes(64))

// renderInAllFormats prints v in every way that might reach a log: alone, behind a
// pointer, and in exported and unexported fields, since fmt calls methods only on the former.
func renderInAllFormats[T any](v *T) string {
	type exported struct{ Field T }
	type unexported struct {
		value   T
		pointer *T
		slice   []T
	}
	hidden := &unexported{*v, v, []T{*v}}
	var out bytes.Buffer
	for _, subject := range []any{*v, v, exported{*v}, hidden, *hidden, map[string]T{"": *v}} {
		for _, verb := range "bcdeEfFgGoOpqstTUvwxX" {
			for _, flag := range []string{"", "+", "#", " "} {
				fmt.Fprintf(&out, "%"+flag+string(verb)+"\n", subject)
			}
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", subject)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", subject)
		fmt.Fprintln(&out, json.NewEncoder(&out).Encode(subject), xml.NewEncoder(&out).Encode(subject), gob.NewEncoder(&out).Encode(subject))
		fmt.Fprintln(&out, dumpByReflection(reflect.ValueOf(subject)))
	}
	return out.String()
}

// dumpByReflection follows every pointer that reflection can, as debugging printers do.
func dumpByReflection(v reflect.Value) (s string) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return dumpByReflection(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			s += dumpByReflection(field)
		}
		return s
	}
	return fmt.Sprint(v, " ")
}

// findKeyMaterial returns a fragment of secretBytes that occurs in text, as bytes, words or SipHash state.
func findKeyMaterial(text string) string {
	le := binary.LittleEndian
	k0, k1 := le.Uint64(secretBytes[:]), le.Uint64(secretBytes[8:])
	fragments := []string{
		string(secretBytes[:6]), fmt.Sprintf("%x", secretBytes[:6]), base64.StdEncoding.EncodeToString(secretBytes[:6]),
		strings.Trim(fmt.Sprint(secretBytes[:6]), "[]"), strings.ReplaceAll(strings.Trim(fmt.Sprint(secretBytes[:6]), "[]"), " ", ","),
	}
	for _, word := range []uint64{k0, k1, k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, uint64(le.Uint32(secretBytes[:]))} {
		fragments = append(fragments, strconv.FormatUint(word, 10), strconv.FormatUint(word, 16))
	}
	for _, fragment := range fragments {
		if strings.Contains(text, fragment) {
			return fragment
		}
	}
	return ""
}

func TestFormattingRevealsNoKey(t *testing.T) {
	key, md5Secret := decodeKey(secretBytes[:]), md5legacy.SecretFromBytes(secretBytes)
	config, jarConfig, md5Config := secureseq.Config{Key: key}, syncookie.Config{Keys: [2]siphash.Key{key, key}}, md5legacy.Config{Secret: md5Secret}
	pickerConfig := ephemeral.Config{Generator: secureseq.New(config), TableSize: 1}
	picker, err := ephemeral.NewPicker(pickerConfig)
	require.NoError(t, err)
	responderConfig := syncookie.ResponderConfig{Key: key}
	responder := syncookie.NewResponder(responderConfig)
	ack := answerSYN(responder, flow4)
	_, err = responder.AcceptACK(flow4.Local, flow4.Remote, ack) // fills the replay cache
	require.NoError(t, err)
	replayErr, invalidErr := validateACK(responder, flow4, ack), validateACK(responder, flow6, ack)
	for name, text := range map[string]string{
		"Key": renderInAllFormats(&key), "Secret": renderInAllFormats(&md5Secret),
		"Config": renderInAllFormats(&config), "Generator": renderInAllFormats(pickerConfig.Generator),
		"jar Config": renderInAllFormats(&jarConfig), "Jar": renderInAllFormats(syncookie.New(jarConfig)),
		"ResponderConfig": renderInAllFormats(&responderConfig), "Responder": renderInAllFormats(responder),
		"replay error": renderInAllFormats(&replayErr), "invalid cookie error": renderInAllFormats(&invalidErr),
		"picker Config": renderInAllFormats(&pickerConfig), "Picker": renderInAllFormats(picker),
		"MD5 Config": renderInAllFormats(&md5Config), "MD5 Generator": renderInAllFormats(md5legacy.New(md5Config)),
	} {
		assert.Empty(t, findKeyMaterial(text), name)
	}
	for _, v := range []any{key, md5Secret} {
		_, err := json.Marshal(v)
		assert.ErrorContains(t, err, "can't be marshalled")
	}
}

func TestFindKeyMaterialDetectsLeaks(t *testing.T) {
	assert.NotEmpty(t, findKeyMaterial(renderInAllFormats(&secretBytes)))
	assert.NotEmpty(t, findKeyMaterial(renderInAllFormats(&struct{ s *sip.State }{sip.StateOf(sip.Key(decodeKey(secretBytes[:])))})))
}

// A crash prints the arguments of each frame, so none may be a key's words.
func TestPanicsRevealNoKey(t *testing.T) {
	key := decodeKey(secretBytes[:])
	panickingClock := func() time.Time { panic("the caller's clock") }
	g := secureseq.New(secureseq.Config{Key: key, Now: panickingClock})
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Key: key, Now: panickingClock})
	jar := syncookie.New(syncookie.Config{Keys: [2]siphash.Key{key, key}})
	for _, panickingCall := range []func(){
		func() { key.SumBatch(make([]uint64, 9), nil, 1) },
		func() { flow4.Numbers(g) },
		func() { g.TCPSequenceNumbers(nil, make([]secureseq.Tuple4, 1)) },
		func() { secureseq.New(secureseq.Config{Key: key, Timestamps: 9}) },
		func() { jar.MakeBatch4(nil, make([]syncookie.SYN[secureseq.Tuple4], 1)) },
		func() { answerSYN(responder, flow4) },
		func() { responder.AcceptACK(flow6.Local, flow6.Remote, syncookie.ACKSegment{}) },
		func() { syncookie.NewResponder(syncookie.ResponderConfig{Key: key, WindowScale: 15}) },
	} {
		func() {
			defer func() {
				value := recover()
				require.NotNil(t, value)
				assert.Empty(t, findKeyMaterial(fmt.Sprint(value, string(debug.Stack()))))
			}()
			panickingCall()
		}()
	}
}
