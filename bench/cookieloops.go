package bench

import (
	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// cookieLoops are one address family's loops. As in [function], each makes direct calls.
type cookieLoops[T tuple] struct {
	ipVersion   string
	amd64Target float64 // for a single call of a Jar
	jar         *syncookie.Jar
	syns        []syncookie.SYN[T]
	endpoints   *endpoints // of the first tupleCount syns
	makeBatch   func(*syncookie.Jar, []syncookie.Reply, []syncookie.SYN[T])
	checkBatch  func(*syncookie.Jar, []uint16, []syncookie.ACK[T])

	netseq          cookieImplementation[T]
	linux           cookieImplementation[T] // on dchest/siphash and time.Now
	makeSameFormula func(n int)             // netseq's formula, likewise
}

// A cookieImplementation has loops of n calls, over the first tupleCount segments.
type cookieImplementation[T tuple] struct {
	make  func(n int)
	check checkLoop[T]
}

type checkLoop[T tuple] func(acks []syncookie.ACK[T], n int) (validCount int)

func consumeCookie(cookie uint32, mss uint16) { sink += uint64(cookie + uint32(mss)) }

// countValid returns 1 if mss is that of a valid cookie, and otherwise 0.
func countValid(mss uint16) int { return int(min(mss, 1)) }

func newSYNs[T tuple](in *inputs, tuples *[tupleCount]T) (syns []syncookie.SYN[T]) {
	for _, t := range repeatTuples(tuples, batchSize) {
		syns = append(syns, syncookie.SYN[T]{Tuple: t, ClientSeq: uint32(in.random.Uint64()), ClientMSS: 1460})
	}
	return syns
}

func (in *inputs) newCookieLoops4(jar *syncookie.Jar, linux *reference.LinuxJar, sameFormula *reference.Jar) *cookieLoops[secureseq.Tuple4] {
	var m reference.CookieMessage
	syns := newSYNs(in, &in.tuples4)
	return &cookieLoops[secureseq.Tuple4]{
		ipVersion: "4", amd64Target: 2.4, jar: jar, syns: syns, endpoints: &in.endpoints4,
		makeBatch: (*syncookie.Jar).MakeBatch4, checkBatch: (*syncookie.Jar).CheckBatch4,
		netseq: cookieImplementation[secureseq.Tuple4]{
			func(n int) {
				for i := range n {
					s := &syns[uint8(i)]
					consumeCookie(jar.Make4(s.Tuple, s.ClientSeq, s.ClientMSS))
				}
			},
			func(acks []syncookie.ACK[secureseq.Tuple4], n int) (validCount int) {
				for i := range n {
					a := &acks[uint8(i)]
					mss, _ := jar.Check4(a.Tuple, a.ClientSeq, a.Cookie)
					validCount += countValid(mss)
				}
				return validCount
			},
		},
		linux: cookieImplementation[secureseq.Tuple4]{
			func(n int) {
				for i := range n {
					s := &syns[uint8(i)]
					consumeCookie(linux.Make(m.PackLinux4(&s.Tuple), s.ClientSeq, s.ClientMSS, readUnixNano()))
				}
			},
			func(acks []syncookie.ACK[secureseq.Tuple4], n int) (validCount int) {
				for i := range n {
					a := &acks[uint8(i)]
					validCount += countValid(linux.Check(m.PackLinux4(&a.Tuple), a.ClientSeq, a.Cookie, readUnixNano()))
				}
				return validCount
			},
		},
		makeSameFormula: func(n int) {
			for i := range n {
				s := &syns[uint8(i)]
				consumeCookie(sameFormula.Make(m.Pack4(&s.Tuple), s.ClientSeq, s.ClientMSS, readUnixNano()))
			}
		},
	}
}

func (in *inputs) newCookieLoops6(jar *syncookie.Jar, linux *reference.LinuxJar, sameFormula *reference.Jar) *cookieLoops[secureseq.Tuple6] {
	var m reference.CookieMessage
	syns := newSYNs(in, &in.tuples6)
	return &cookieLoops[secureseq.Tuple6]{
		ipVersion: "6", amd64Target: 2.2, jar: jar, syns: syns, endpoints: &in.endpoints6,
		makeBatch: (*syncookie.Jar).MakeBatch6, checkBatch: (*syncookie.Jar).CheckBatch6,
		netseq: cookieImplementation[secureseq.Tuple6]{
			func(n int) {
				for i := range n {
					s := &syns[uint8(i)]
					consumeCookie(jar.Make6(s.Tuple, s.ClientSeq, s.ClientMSS))
				}
			},
			func(acks []syncookie.ACK[secureseq.Tuple6], n int) (validCount int) {
				for i := range n {
					a := &acks[uint8(i)]
					mss, _ := jar.Check6(a.Tuple, a.ClientSeq, a.Cookie)
					validCount += countValid(mss)
				}
				return validCount
			},
		},
		linux: cookieImplementation[secureseq.Tuple6]{
			func(n int) {
				for i := range n {
					s := &syns[uint8(i)]
					consumeCookie(linux.Make(m.PackLinux6(&s.Tuple), s.ClientSeq, s.ClientMSS, readUnixNano()))
				}
			},
			func(acks []syncookie.ACK[secureseq.Tuple6], n int) (validCount int) {
				for i := range n {
					a := &acks[uint8(i)]
					validCount += countValid(linux.Check(m.PackLinux6(&a.Tuple), a.ClientSeq, a.Cookie, readUnixNano()))
				}
				return validCount
			},
		},
		makeSameFormula: func(n int) {
			for i := range n {
				s := &syns[uint8(i)]
				consumeCookie(sameFormula.Make(m.Pack6(&s.Tuple), s.ClientSeq, s.ClientMSS, readUnixNano()))
			}
		},
	}
}
