package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// linuxBaseline is Linux's formula, which a user would otherwise write. The "-same" groups
// use netseq's formula as the baseline instead, to show the speed-up without that difference.
const linuxBaseline = "Linux_dchest+time.Now"

func (in *inputs) newCookieGroups() []measure.Group {
	jar := new(syncookie.Jar)
	keys := jar.Keys() // also disables the idle check, so that the jar hashes every ACK
	linux := &reference.LinuxJar{reference.NewKey(keys[0].Bytes()), reference.NewKey(keys[1].Bytes())}
	sameFormula := new(reference.Jar(linux[0]))
	loops4, loops6 := in.newCookieLoops4(jar, linux, sameFormula), in.newCookieLoops6(jar, linux, sameFormula)
	return slices.Concat(loops4.newResponderGroups(), loops6.newResponderGroups(), loops4.newJarGroups(), loops6.newJarGroups())
}

func (c *cookieLoops[T]) newJarGroups() []measure.Group {
	v, makeGroup := c.ipVersion, c.newMakeGroup()
	makeSame := measure.Group{ID: makeGroup.ID + "-same", Title: makeGroup.Title + ", against the same formula", Cases: []measure.Case{
		measure.NewCase(dchestBaseline, c.makeSameFormula), measure.NewCase("Make"+v, c.netseq.make),
	}}
	newCheckGroups := func(idSuffix, adjective string, kind cookieKind) (backToBack, spaced measure.Group) {
		return newValidationGroups("check"+v+idSuffix, "checking "+adjective+" IPv"+v+" cookie", kind,
			c.newLinuxValidator(kind),
			c.newJarValidator(withTargets(measure.Case{Name: "Check" + v}, c.amd64Target, 3), c.netseq.check, kind, false),
			c.newJarValidator(withTargets(measure.Case{Name: "CheckBatch" + v, ItemCount: batchSize}, selectAVX512Target(12), 0), c.newBatchCheckLoop(), kind, false))
	}
	currentBackToBack, current := newCheckGroups("", "this minute's", currentPeriod)
	_, previous := newCheckGroups("-older", "last minute's", previousPeriod)
	spoofedBackToBack, spoofedSpaced := newCheckGroups("-forged", "a spoofed", spoofed)
	return []measure.Group{
		makeGroup, makeGroup.WithCallInterval(measure.ConnectionInterval), makeSame.WithCallInterval(measure.ConnectionInterval),
		currentBackToBack, current, previous, spoofedBackToBack, spoofedSpaced,
	}
}

func (c *cookieLoops[T]) newMakeGroup() measure.Group {
	e, replies := c.endpoints, make([]syncookie.Reply, batchSize)
	return measure.Group{ID: "make" + c.ipVersion, Title: "making an IPv" + c.ipVersion + " cookie", Cases: []measure.Case{
		measure.NewCase(linuxBaseline, c.linux.make),
		withTargets(measure.NewCase("Make"+c.ipVersion, c.netseq.make), c.amd64Target, 3),
		withTargets(measure.Case{Name: "netip_Make", Run: func(n int) error {
			for i := range n {
				cookie, mss, err := c.jar.Make(e.local[uint8(i)], e.remote[uint8(i)], uint32(i), 1460)
				if err != nil {
					return err
				}
				consumeCookie(cookie, mss)
			}
			return nil
		}}, 2, 0),
		withTargets(measure.NewCase("MakeBatch"+c.ipVersion, func(n int) {
			for range n {
				c.makeBatch(c.jar, replies, c.syns)
			}
		}).WithItemCount(batchSize), selectAVX512Target(12), 0),
	}}
}

func (c *cookieLoops[T]) newBatchCheckLoop() checkLoop[T] {
	results := make([]uint16, batchSize)
	return func(acks []syncookie.ACK[T], n int) (validCount int) {
		for range n {
			c.checkBatch(c.jar, results, acks)
			for _, mss := range results {
				validCount += countValid(mss)
			}
		}
		return validCount
	}
}

// A cookieKind says in which of the two valid periods a cookie was made, if in either.
type cookieKind int

const (
	currentPeriod cookieKind = iota
	previousPeriod
	spoofed
)

// corruptCookie changes at least one of the cookie's hash bits.
func corruptCookie(cookie uint32) uint32 { return cookie ^ (rand.Uint32()|1)<<4 }

// A validator is a case that validates ACKs. Its cookies expire, so [newValidationGroups] builds its Run.
type validator struct {
	measure.Case
	validate func(n int) (validCount int)
	refresh  func() // replaces the ACKs if they are out of date
}

func (c *cookieLoops[T]) newLinuxValidator(kind cookieKind) validator {
	return c.newJarValidator(measure.Case{Name: linuxBaseline}, c.linux.check, kind, true)
}

func (c *cookieLoops[T]) newJarValidator(base measure.Case, loop checkLoop[T], kind cookieKind, linuxExact bool) validator {
	var madeAt time.Time
	acks := make([]syncookie.ACK[T], batchSize)
	return validator{base, func(n int) int { return loop(acks, n) }, func() {
		now := time.Now()
		if !linuxExact {
			now = now.Add(2 * time.Second) // a period's cookies are valid that early
		}
		if kind == previousPeriod {
			now = now.Add(-time.Minute)
		}
		if now = now.Truncate(time.Minute); now.Equal(madeAt) {
			return
		}
		madeAt = now
		replies := make([]syncookie.Reply, batchSize)
		c.makeBatch(syncookie.New(syncookie.Config{Keys: c.jar.Keys(), Now: func() time.Time { return madeAt }, LinuxExact: linuxExact}), replies, c.syns)
		for i, syn := range c.syns {
			if acks[i] = (syncookie.ACK[T]{Tuple: syn.Tuple, ClientSeq: syn.ClientSeq, Cookie: replies[i].Cookie}); kind == spoofed {
				acks[i].Cookie = corruptCookie(acks[i].Cookie)
			}
		}
	}}
}

// newValidationGroups returns groups whose cases fail unless every result is correct for kind.
func newValidationGroups(id, title string, kind cookieKind, validators ...validator) (backToBack, spaced measure.Group) {
	backToBack = measure.Group{ID: id, Title: title}
	for _, v := range validators {
		validPerCall := int(max(v.ItemCount, 1))
		if kind == spoofed {
			validPerCall = 0
		}
		v.Run = func(n int) error {
			for attempt := 1; ; attempt++ {
				if validCount := v.validate(n); validCount == n*validPerCall {
					return nil
				} else if attempt == 3 {
					return fmt.Errorf("%d cookies were valid, expected %d", validCount, n*validPerCall)
				}
				time.Sleep(10 * time.Millisecond) // until every clock has passed the end of the period
				v.refresh()
			}
		}
		v.refresh()
		backToBack.Cases = append(backToBack.Cases, v.Case)
	}

	// refresh reads the clock, which would dominate a single call, so there it is part of the pause.
	// Batches come last in validators, and spaced omits them.
	spaced = backToBack.WithCallInterval(measure.ConnectionInterval)
	for i, c := range spaced.Cases {
		spaced.Cases[i].Pause = func() { validators[i].refresh(); c.Pause() }
	}
	for i, c := range backToBack.Cases {
		backToBack.Cases[i].Run = func(n int) error { validators[i].refresh(); return c.Run(n) }
	}
	return backToBack, spaced
}
