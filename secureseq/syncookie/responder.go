package syncookie

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/secret"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/siphash"
)

// The errors for an ACK that must not create a connection. Answer either with a RST. Process a
// tuple's segments one at a time, or the RST for a duplicate ACK could end the new connection.
var (
	ErrInvalidCookie  = errors.New("syncookie: ACK has no valid cookie")
	ErrReplayedCookie = errors.New("syncookie: ACK has a cookie that was already accepted")
)

// ResponderConfig describes a [Responder]. The zero ResponderConfig is the safe default.
type ResponderConfig struct {
	// Key is the secret, which nothing else should use. If it is zero, the responder generates a random one.
	Key siphash.Key

	// SharedKey says that another host or an earlier process may have made a cookie
	// under the same key. Without it, every ACK is invalid while none of this
	// responder's own cookies can be valid, so a guess succeeds only during a flood.
	SharedKey bool

	// Now is the clock, as in [Config].
	Now func() time.Time

	// WindowScale is the server's own window scale, from 0 to 14. It is the same for every
	// connection, and on every host that shares Key, since the final ACK doesn't carry it.
	WindowScale uint8
}

// A Responder answers SYNs without keeping state, and recovers the negotiated options
// from the final ACK (RFC 4987, section 3.6). It does the work of Linux's
// cookie_v4_init_sequence, cookie_init_timestamp and cookie_v4_check, by another formula.
//
// A cookie is valid for 135 to 273 seconds. It covers the options, so an accepted
// handshake has the ones that its SYN-ACK granted. A guess succeeds 16 times in
// 2^32, or 48 times if the ACK has no timestamp.
//
// The methods treat addresses, and fail on them, as [secureseq.Generator.TCP] does.
// In each, local is the server.
//
// A Responder is safe for concurrent use, and must not be copied. The zero
// Responder is ready, and generates its key once, at first use.
type Responder struct {
	key         secret.Holder
	clock       clock.Source
	sharedKey   bool
	windowScale uint8
	idle        idleDetector
	replayCache replayCache
}

// NewResponder returns a responder. It panics if c.WindowScale exceeds 14.
func NewResponder(c ResponderConfig) *Responder {
	if c.WindowScale > maxWindowScale {
		panic(fmt.Sprintf("syncookie: ResponderConfig.WindowScale = %d exceeds %d", c.WindowScale, maxWindowScale))
	}
	r := &Responder{clock: c.Now, sharedKey: c.SharedKey, windowScale: c.WindowScale}
	r.SetKey(c.Key)
	return r
}

// Key returns the current key, for a checkpoint or another host. The responder that receives it needs SharedKey.
func (r *Responder) Key() siphash.Key { return siphash.Key(sip.KeyOf(&r.key.Get()[0])) }

// SetKey replaces the key, after which cookies made under the old one are invalid.
// The zero Key means a random one. Each concurrent call uses either the old key or the new.
func (r *Responder) SetKey(k siphash.Key) {
	if k.IsZero() { // a supplied key may be the current one, whose cookies stay valid
		r.idle.reset()
	}
	r.key.Set(sip.StateOf(sip.Key(k)))
}

// Rekey generates a new random key. Call it in each clone of a snapshot, which
// would otherwise repeat the others' cookies.
func (r *Responder) Rekey() { r.SetKey(siphash.Key{}) }

// Without a timestamp to carry them, only these options fit in a cookie. Validation
// tries each in turn, so every further entry would help a guess.
const (
	scale8WithSACK = 8 | sackBit // Windows
	scale7WithSACK = 7 | sackBit
	noOptions      = noWindowScale
)

// AnswerSYN returns the SYN-ACK for syn. The argument tsVal is the timestamp that the
// stack would otherwise send, with the connection's TSOffset included. The
// SYN-ACK's TSVal is 0 to 63 ticks earlier.
//
// A SYN with a timestamp is granted all its options. One without is granted window
// scaling and SACK if it offers SACK with a scale of 7 or 8, and otherwise nothing.
func (r *Responder) AnswerSYN(local, remote netip.AddrPort, syn SYNSegment, tsVal uint32) (SYNACKSegment, error) {
	counter := getResponderCounter(r.clock.Wall()) // first, so that it overlaps the work below
	granted := encodeOptions(syn.Options)
	if !syn.HasTimestamp {
		if granted &^= ecnBit; granted != scale8WithSACK && granted != scale7WithSACK {
			granted = noOptions
		}
	}
	table := defaultTables.forFamily(syn.MSS == 0 && local.Addr().Unmap().Is4()) // the tables differ only for an absent MSS
	params := packParams(counter, table.findIndex(syn.MSS))
	hash, err := message.HashResponderCookie(&r.key.Get()[0], &local, &remote, syn.Seq, packSuffix(params, granted))
	if err != nil {
		return SYNACKSegment{}, err
	}
	r.idle.recordCookie(counter)

	synACK := SYNACKSegment{Seq: params.makeCookie(uint32(hash)), Options: granted.decode()}
	if synACK.Options.HasWindowScale {
		synACK.Options.WindowScale = r.windowScale
	}
	if syn.HasTimestamp {
		synACK.HasTimestamp, synACK.TSVal = true, granted.embedIn(tsVal)
	}
	return synACK, nil
}

// AcceptACK returns the options of the connection that ack completes, and records
// its cookie as used. Call it only when the connection is certain to be created or
// reset. If the stack may still drop ack, as for a full accept queue, the client will
// retransmit, so use [Responder.ValidateACK] until then.
//
// It fails with [ErrInvalidCookie], also for a later segment of a client whose first
// bytes were lost. For a used cookie it returns [ErrReplayedCookie] together with the
// Handshake. It remembers at least the latest 65,536 unexpired cookies, in at most 8 MiB.
func (r *Responder) AcceptACK(local, remote netip.AddrPort, ack ACKSegment) (Handshake, error) {
	return r.checkACK(&local, &remote, ack, true)
}

// ValidateACK is [Responder.AcceptACK], except that it records nothing.
func (r *Responder) ValidateACK(local, remote netip.AddrPort, ack ACKSegment) (Handshake, error) {
	return r.checkACK(&local, &remote, ack, false)
}

func (r *Responder) checkACK(local, remote *netip.AddrPort, ack ACKSegment, markUsed bool) (_ Handshake, err error) {
	newestCounter := getNewestResponderCounter(r.clock.Wall())
	key, clientSeq, cookie := &r.key.Get()[0], ack.Seq-1, ack.Ack-1
	params := recoverParams(cookie, newestCounter)

	var hash uint64
	var granted optionBits
	if ack.HasTimestamp {
		granted = extractOptionBits(ack.TSEcr)
		hash, err = message.HashResponderCookie(key, local, remote, clientSeq, packSuffix(params, granted))
	} else {
		hashes := [...]uint64{packSuffix(params, scale8WithSACK), packSuffix(params, scale7WithSACK), packSuffix(params, noOptions)}
		err = message.HashResponderCookies(key, local, remote, clientSeq, &hashes)
		switch cookie {
		case params.makeCookie(uint32(hashes[0])):
			hash, granted = hashes[0], scale8WithSACK
		case params.makeCookie(uint32(hashes[1])):
			hash, granted = hashes[1], scale7WithSACK
		default:
			hash, granted = hashes[2], noOptions
		}
	}

	switch {
	case err != nil:
		return Handshake{}, err
	case params.makeCookie(uint32(hash)) != cookie, !r.sharedKey && !r.idle.isActive(newestCounter):
		return Handshake{}, ErrInvalidCookie
	case r.replayCache.lookUp(hash, newestCounter, markUsed):
		err = ErrReplayedCookie
	}
	return Handshake{MSS: params.mss(), Options: granted.decode(), HasTimestamp: ack.HasTimestamp}, err
}

func packSuffix(params cookieParams, granted optionBits) uint64 {
	return message.PackResponderSuffix(uint32(params), uint8(granted))
}
