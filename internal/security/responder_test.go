package security

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/syncookie"
)

var testSYN = syncookie.SYNSegment{
	Seq: 1, MSS: 1460, HasTimestamp: true,
	Options: syncookie.Options{HasWindowScale: true, WindowScale: 7, SACK: true},
}

// answerSYN sends testSYN to responder, and returns the client's final ACK.
func answerSYN(responder *syncookie.Responder, flow testkit.Flow) syncookie.ACKSegment {
	synACK, err := responder.AnswerSYN(flow.Local, flow.Remote, testSYN, 1000)
	if err != nil {
		panic(err)
	}
	return syncookie.ACKSegment{Seq: testSYN.Seq + 1, Ack: synACK.Seq + 1, HasTimestamp: true, TSEcr: synACK.TSVal}
}

func validateACK(responder *syncookie.Responder, flow testkit.Flow, ack syncookie.ACKSegment) error {
	_, err := responder.ValidateACK(flow.Local, flow.Remote, ack)
	return err
}

// At the documented rates, the expected number of accepted guesses is 0.004. With a
// hash of 16 bits in place of 28, it would be 16.
func TestResponderRejectsRandomGuesses(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a million hashes")
	}
	const guessCount = 1 << 19
	r := testkit.NewRandom()
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Key: decodeKey(r.Bytes(16)), Now: fixedClock})
	require.NoError(t, validateACK(responder, flow4, answerSYN(responder, flow4)))
	acceptedCount := 0
	for i := range guessCount {
		guess := syncookie.ACKSegment{Seq: r.Uint32(), Ack: r.Uint32(), HasTimestamp: i%2 == 0, TSEcr: r.Uint32()}
		if validateACK(responder, flow4, guess) == nil {
			acceptedCount++
		}
	}
	assert.Zero(t, acceptedCount)
}

// A client that holds one valid cookie must not be able to derive another, or to change its options.
func TestResponderRejectsSingleBitChanges(t *testing.T) {
	const optionBitCount = 6
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Key: decodeKey(secretBytes[:]), Now: fixedClock})
	for _, flow := range []testkit.Flow{flow4, flow6} {
		valid := answerSYN(responder, flow)
		require.NoError(t, validateACK(responder, flow, valid))
		for bit := range 32 {
			changedSeq, changedAck, changedTSEcr := valid, valid, valid
			changedSeq.Seq ^= 1 << bit
			changedAck.Ack ^= 1 << bit
			changedTSEcr.TSEcr ^= 1 << (bit % optionBitCount)
			for _, ack := range []syncookie.ACKSegment{changedSeq, changedAck, changedTSEcr} {
				assert.ErrorIs(t, validateACK(responder, flow, ack), syncookie.ErrInvalidCookie, "%+v", ack)
			}
		}
	}
}

// Even a correct guess must fail while a responder has issued no cookie.
func TestIdleResponderRejectsCorrectGuess(t *testing.T) {
	config := syncookie.ResponderConfig{Key: decodeKey(secretBytes[:]), Now: fixedClock}
	guess := answerSYN(syncookie.NewResponder(config), flow4)
	responder := syncookie.NewResponder(config)
	responder.Key() // reading the key doesn't make it shared
	assert.ErrorIs(t, validateACK(responder, flow4, guess), syncookie.ErrInvalidCookie)
	answerSYN(responder, flow6)
	assert.NoError(t, validateACK(responder, flow4, guess), "negative control: the guess is correct")
}
