package netstack

import "github.com/netseq/netseq/secureseq/syncookie"

// A CookieResponder is the [syncookie.Responder] of one listener or forwarder. It takes
// a [Tuple], so no address makes it fail. It is safe for concurrent use.
type CookieResponder struct {
	responder   *syncookie.Responder
	windowScale uint8
}

// NewCookieResponder returns a responder that is keyed by secret, and advertises windowScale.
func NewCookieResponder(secret *[16]byte, clock Clock, windowScale uint8) *CookieResponder {
	config := syncookie.ResponderConfig{Key: makeKey(secret), Now: clock.readTime, WindowScale: windowScale}
	return &CookieResponder{syncookie.NewResponder(config), windowScale}
}

// AnswerSYN is [syncookie.Responder.AnswerSYN].
func (r *CookieResponder) AnswerSYN(t Tuple, syn syncookie.SYNSegment, tsVal uint32) syncookie.SYNACKSegment {
	local, remote := t.toCookieEndpoints()
	synACK, _ := r.responder.AnswerSYN(local, remote, syn, tsVal) // the endpoints are valid, and of one family
	return synACK
}

// ValidateACK returns ack's cookie, if that is valid and unused. It records nothing,
// since the stack may still drop ack. A nil responder has sent no cookie.
func (r *CookieResponder) ValidateACK(t Tuple, ack syncookie.ACKSegment) (cookie Cookie, ok bool) {
	if r == nil {
		return Cookie{}, false
	}
	local, remote := t.toCookieEndpoints()
	handshake, err := r.responder.ValidateACK(local, remote, ack)
	if err != nil {
		return Cookie{}, false
	}
	return Cookie{handshake, r, t, ack}, true
}

// A Cookie is the result of a successful [CookieResponder.ValidateACK].
type Cookie struct {
	syncookie.Handshake // the client's options

	responder *CookieResponder
	tuple     Tuple
	ack       syncookie.ACKSegment
}

// WindowScales returns the client's and the server's window scale, in gVisor's
// representation: they are -1 and 0 if the connection doesn't scale its windows.
func (c *Cookie) WindowScales() (client, server int) {
	if !c.Options.HasWindowScale {
		return -1, 0
	}
	return int(c.Options.WindowScale), int(c.responder.windowScale)
}

// AckNumber returns the client's next expected sequence number, which is the cookie plus 1.
func (c *Cookie) AckNumber() uint32 { return c.ack.Ack }

// MarkUsed makes later ACKs with this cookie invalid. Call it only when the
// connection is certain to be created or reset, since a dropped ACK is retransmitted.
func (c *Cookie) MarkUsed() {
	local, remote := c.tuple.toCookieEndpoints()
	c.responder.responder.AcceptACK(local, remote, c.ack) // it fails only if the cookie is used or has expired
}
