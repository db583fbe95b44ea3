package bench

import (
	"time"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// linuxSYN has the options that a Linux client offers.
var linuxSYN = syncookie.SYNSegment{MSS: 1460, HasTimestamp: true, Options: syncookie.Options{HasWindowScale: true, WindowScale: 7, SACK: true}}

func newResponder() *syncookie.Responder {
	return syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: 7})
}

// newResponderGroups uses the same baselines as the groups of Jar, although Linux's formula covers no options.
func (c *cookieLoops[T]) newResponderGroups() []measure.Group {
	v, e, r := c.ipVersion, c.endpoints, newResponder()
	var syns [tupleCount]syncookie.SYNSegment
	for i := range syns {
		syns[i] = linuxSYN
		syns[i].Seq = c.syns[i].ClientSeq
	}
	answer := measure.Group{ID: "answer" + v, Title: "answering an IPv" + v + " SYN with a Responder", Cases: []measure.Case{
		measure.NewCase(linuxBaseline, c.linux.make),
		withTargets(measure.Case{Name: "AnswerSYN", Run: func(n int) error {
			for i := range n {
				synAck, err := r.AnswerSYN(e.local[uint8(i)], e.remote[uint8(i)], syns[uint8(i)], uint32(i))
				if err != nil {
					return err
				}
				sink += uint64(synAck.Seq + synAck.TSVal)
			}
			return nil
		}}, 2, 0),
	}}
	_, reject := newValidationGroups("reject"+v, "rejecting a spoofed IPv"+v+" ACK with a Responder", spoofed, c.newLinuxValidator(spoofed),
		newResponderValidator(withTargets(measure.Case{Name: "with_timestamp"}, 1.7, 0), e, spoofed, true),
		newResponderValidator(withTargets(measure.Case{Name: "without_timestamp"}, 1, 0), e, spoofed, false))
	_, accept := newValidationGroups("accept"+v, "accepting a valid IPv"+v+" ACK with a Responder", currentPeriod, c.newLinuxValidator(currentPeriod),
		newResponderValidator(measure.Case{Name: "AcceptACK"}, e, currentPeriod, true))
	return []measure.Group{answer.WithCallInterval(measure.ConnectionInterval), reject, accept}
}

// newResponderValidator times AcceptACK on the first tuple of e. A cookie is accepted only once, so the next call
// takes a new ACK. The responder has always answered a SYN within a minute, so it is never idle.
func newResponderValidator(base measure.Case, e *endpoints, kind cookieKind, hasTimestamp bool) validator {
	r, syn, local, remote := newResponder(), linuxSYN, e.local[0], e.remote[0]
	var acks [tupleCount]syncookie.ACKSegment
	var usedCount int
	var madeAt time.Time
	return validator{base, func(n int) (validCount int) {
		for range n {
			if _, err := r.AcceptACK(local, remote, acks[uint8(usedCount)]); err == nil {
				validCount, usedCount = validCount+1, usedCount+1
			}
		}
		return validCount
	}, func() {
		if usedCount < len(acks) && time.Since(madeAt) < time.Minute {
			return
		}
		usedCount, madeAt = 0, time.Now()
		for i := range acks {
			syn.Seq++
			synAck, _ := r.AnswerSYN(local, remote, syn, 0) // the addresses are valid
			if kind == spoofed {
				synAck.Seq = corruptCookie(synAck.Seq)
			}
			acks[i] = syncookie.ACKSegment{Seq: syn.Seq + 1, Ack: synAck.Seq + 1, HasTimestamp: hasTimestamp, TSEcr: synAck.TSVal}
		}
	}}
}
