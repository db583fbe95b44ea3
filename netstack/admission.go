package netstack

import (
	"sync"
	"time"

	"github.com/netseq/netseq/secureseq/syncookie"
)

const (
	oldHalfOpenAge      = time.Second     // a half-open connection is old once its SYN-ACK has been unacknowledged this long
	minOldHalfOpenLimit = 128             // the fewest old half-open connections that enable SYN cookies
	cookieHoldTime      = 5 * time.Second // covers the gaps in which a flood's half-open connections time out together
)

// A Verdict says what a forwarder does with a SYN.
type Verdict int

const (
	Accept        Verdict = iota // start a handler
	SendCookie                   // answer with a cookie, and keep no state
	DropDuplicate                // the tuple already has a request
	DropOverflow                 // no slot is free
)

// Admission decides which clients a forwarder serves. It is safe for concurrent use.
//
// A forwarder opens a request for each SYN, and has maxInFlight slots for them. Spoofed
// SYNs would occupy every slot. A cookie needs no slot, but it accepts a client before
// the handler has decided, so it is used only in a flood. These are the rules:
//
//  1. Let N be max(maxInFlight, 128). Up to N old half-open connections occupy no slot.
//  2. A SYN that still finds no slot gets a cookie if N half-open connections are
//     old, or were for another such SYN in the last 5 seconds.
//  3. A cookie's ACK creates the endpoint, which enters the [AcceptQueue]. While that
//     queue's handlers are at their limit, no SYN gets a cookie.
//  4. A retransmitted SYN may find a slot after it got a cookie. That request then
//     adopts the cookie, so the cookie's ACK starts no second handler.
type Admission struct {
	clock       Clock
	maxInFlight int
	queue       *AcceptQueue

	mu               sync.Mutex
	requests         map[Tuple]*request // those that a SYN opened
	youngHalfOpen    []*request         // those that may yet become old, oldest first
	oldHalfOpenCount int
	cookieDeadline   time.Duration // SYNs may get cookies until then
}

type request struct {
	state         requestState
	clientISN     uint32
	synACKTime    time.Duration
	adoptedCookie *Cookie
}

type requestState int

const (
	statePending requestState = iota // the handler hasn't called CreateEndpoint
	stateSYNReceived
	stateOldHalfOpen
	stateHandshakeEnded // it has succeeded or failed
)

// NewAdmission returns the rules for a forwarder with maxInFlight slots.
func NewAdmission(maxInFlight int, clock Clock, queue *AcceptQueue) *Admission {
	return &Admission{clock: clock, maxInFlight: maxInFlight, queue: queue, requests: map[Tuple]*request{}, cookieDeadline: clock()}
}

// AdmitSYN applies rules 1 to 3. If the verdict is Accept, it has opened a
// request, which occupies its slot until [Admission.CompleteRequest].
func (a *Admission) AdmitSYN(t Tuple, clientISN uint32) Verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.requests[t] != nil {
		return DropDuplicate
	}
	now := a.clock()
	a.markOldHalfOpen(now)
	oldHalfOpenLimit := max(a.maxInFlight, minOldHalfOpenLimit)
	if len(a.requests)-min(a.oldHalfOpenCount, oldHalfOpenLimit) < a.maxInFlight {
		a.requests[t] = &request{clientISN: clientISN}
		return Accept
	}
	if a.oldHalfOpenCount >= oldHalfOpenLimit {
		a.cookieDeadline = now + cookieHoldTime
	}
	if now < a.cookieDeadline && a.queue.hasFreeSlot() {
		return SendCookie
	}
	return DropOverflow
}

func (a *Admission) markOldHalfOpen(now time.Duration) {
	for ; len(a.youngHalfOpen) > 0; a.youngHalfOpen = a.youngHalfOpen[1:] {
		if r := a.youngHalfOpen[0]; r.state == stateSYNReceived {
			if now-r.synACKTime < oldHalfOpenAge {
				return
			}
			r.state = stateOldHalfOpen
			a.oldHalfOpenCount++
		}
	}
}

// BeginHandshake records that an open request is sending its SYN-ACK.
func (a *Admission) BeginHandshake(t Tuple) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.requests[t]
	r.state, r.synACKTime = stateSYNReceived, a.clock()
	a.youngHalfOpen = append(a.youngHalfOpen, r)
}

// EndHandshake records that an open request's handshake has succeeded or failed.
func (a *Admission) EndHandshake(t Tuple) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.requests[t]
	if r.state == stateOldHalfOpen {
		a.oldHalfOpenCount--
	}
	r.state = stateHandshakeEnded
}

// CompleteRequest frees the slot of an open request, whose handshake must not be in
// progress. It returns the cookie that the request adopted, or nil.
func (a *Admission) CompleteRequest(t Tuple) (adoptedCookie *Cookie) {
	a.mu.Lock()
	defer a.mu.Unlock()
	adoptedCookie = a.requests[t].adoptedCookie
	delete(a.requests, t)
	return adoptedCookie
}

// ConsumeACK applies rule 4. It reports whether t has a request whose handshake hasn't
// ended, in which case the forwarder drops ack. If ack has a valid cookie for the request's
// SYN, the request adopts it. The cookie is then used, since the handler must accept or reset its client.
func (a *Admission) ConsumeACK(t Tuple, ack syncookie.ACKSegment, responder *CookieResponder) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.requests[t]
	if r == nil || r.state == stateHandshakeEnded {
		return false
	}
	if r.adoptedCookie == nil {
		ack.Seq = r.clientISN + 1 // so that ack needn't be the client's first segment
		if cookie, ok := responder.ValidateACK(t, ack); ok {
			cookie.MarkUsed()
			r.adoptedCookie = new(cookie)
		}
	}
	return true
}

// FindAdoptedCookie returns the cookie that t's request adopted, if ackNumber acknowledges it.
func (a *Admission) FindAdoptedCookie(t Tuple, ackNumber uint32) (cookie Cookie, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.requests[t]; r != nil && r.adoptedCookie != nil && r.adoptedCookie.AckNumber() == ackNumber {
		return *r.adoptedCookie, true
	}
	return Cookie{}, false
}
