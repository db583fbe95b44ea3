package syncookie

import (
	"fmt"
	"unsafe"

	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/secureseq"
)

// A SYN holds the arguments of [Jar.Make4] or [Jar.Make6].
type SYN[T secureseq.Tuple4 | secureseq.Tuple6] struct {
	Tuple     T
	ClientSeq uint32
	ClientMSS uint16
}

// A Reply holds the results of [Jar.Make4] or [Jar.Make6].
type Reply struct {
	Cookie uint32
	MSS    uint16
}

// An ACK holds the arguments of [Jar.Check4] or [Jar.Check6].
type ACK[T secureseq.Tuple4 | secureseq.Tuple6] struct {
	Tuple     T
	ClientSeq uint32 // the segment's sequence number minus 1
	Cookie    uint32 // its acknowledgment number minus 1
}

// Inlining these into another package would make their slices escape to the heap.

// MakeBatch4 answers src[i] in dst[i] as [Jar.Make4] does, with one reading of the
// keys and the clock. A dst shorter than src panics before anything is written.
//
//go:noinline
func (j *Jar) MakeBatch4(dst []Reply, src []SYN[secureseq.Tuple4]) {
	makeBatch(j, dst, src)
}

// MakeBatch6 is [Jar.MakeBatch4] for IPv6.
//
//go:noinline
func (j *Jar) MakeBatch6(dst []Reply, src []SYN[secureseq.Tuple6]) {
	makeBatch(j, dst, src)
}

// CheckBatch4 sets mss[i] to what [Jar.Check4] recovers from src[i], or to 0 if
// it rejects it. It is a batch as for [Jar.MakeBatch4].
//
//go:noinline
func (j *Jar) CheckBatch4(mss []uint16, src []ACK[secureseq.Tuple4]) {
	checkBatch(j, mss, src)
}

// CheckBatch6 is [Jar.CheckBatch4] for IPv6.
//
//go:noinline
func (j *Jar) CheckBatch6(mss []uint16, src []ACK[secureseq.Tuple6]) {
	checkBatch(j, mss, src)
}

type anyTuple interface {
	secureseq.Tuple4 | secureseq.Tuple6
}

func makeBatch[T anyTuple](j *Jar, dst []Reply, src []SYN[T]) {
	checkOutputLength("dst", len(dst), len(src))
	if len(src) == 0 {
		return
	}
	keys, counter := j.keys.Get(), getJarCounter(j.clock.Wall())
	j.idle.recordCookie(counter)
	if j.linuxExact {
		for i := range src {
			syn := &src[i]
			dst[i].Cookie, dst[i].MSS = makeLinuxCookie(keys, counter, toMessageTuple(&syn.Tuple), syn.ClientSeq, syn.ClientMSS)
		}
		return
	}
	var c chunk[T]
	table := defaultTables.forFamily(is4[T]())
	for len(src) > 0 {
		n := c.loadSYNs(src, counter, table)
		c.hashRecords(&keys[0], n)
		c.writeReplies(dst[:n])
		dst, src = dst[n:], src[n:]
	}
}

func checkBatch[T anyTuple](j *Jar, mss []uint16, src []ACK[T]) {
	checkOutputLength("mss", len(mss), len(src))
	keys, ns := j.keys.Get(), j.clock.Wall()
	if j.linuxExact {
		for i := range src {
			ack := &src[i]
			mss[i] = checkLinuxCookie(keys, getJarCounter(ns), toMessageTuple(&ack.Tuple), ack.ClientSeq, ack.Cookie)
		}
		return
	}
	newestCounter := getNewestJarCounter(ns)
	if !j.mayAccept(newestCounter) {
		clear(mss[:len(src)])
		return
	}
	var c chunk[T]
	for len(src) > 0 {
		n := c.loadACKs(src, newestCounter)
		c.hashRecords(&keys[0], n)
		c.validateCookies(mss[:n], src)
		mss, src = mss[n:], src[n:]
	}
}

func checkOutputLength(name string, outputLength, srcLength int) {
	if outputLength < srcLength {
		panic(fmt.Sprintf("syncookie: len(%s) = %d is less than len(src) = %d", name, outputLength, srcLength))
	}
}

const chunkSize = 64

// A record is a segment with its cookie parameters, as [message.Cookies4] and [message.Cookies6] describe.
// A SYN and an ACK have its size, and differ from it only in the last four bytes.
type record[T anyTuple] struct {
	tuple     T
	clientSeq uint32
	params    cookieParams
}

// A chunk is as much of a batch as is hashed at once. Each of its loops is a
// function of its own, so that it has the registers to itself.
type chunk[T anyTuple] struct {
	records [chunkSize]record[T]
	hashes  [chunkSize]uint64
}

// copySegments copies up to chunkSize of n SYNs or ACKs, and returns the number copied.
func (c *chunk[T]) copySegments(segments unsafe.Pointer, n int) int {
	return copy(c.records[:], unsafe.Slice((*record[T])(segments), n))
}

//go:noinline
func (c *chunk[T]) loadSYNs(src []SYN[T], counter uint32, table *mssTable) int {
	n := c.copySegments(unsafe.Pointer(&src[0]), len(src))
	for i := range src[:n] {
		c.records[i].params = packParams(counter, table.findIndex(src[i].ClientMSS))
	}
	return n
}

//go:noinline
func (c *chunk[T]) loadACKs(src []ACK[T], newestCounter uint32) int {
	n := c.copySegments(unsafe.Pointer(&src[0]), len(src))
	for i := range src[:n] {
		c.records[i].params = recoverParams(src[i].Cookie, newestCounter)
	}
	return n
}

//go:noinline
func (c *chunk[T]) writeReplies(dst []Reply) {
	for i, hash := range c.hashes[:len(dst)] {
		params := c.records[i].params
		dst[i] = Reply{params.makeCookie(uint32(hash)), params.mss()}
	}
}

//go:noinline
func (c *chunk[T]) validateCookies(mss []uint16, src []ACK[T]) {
	src = src[:len(mss)]
	for i, hash := range c.hashes[:len(mss)] {
		// The parameters came from the cookie's low 4 bits, so only the other 28 can be wrong.
		cookie := src[i].Cookie
		decodedMSS := cookieParams(cookie).mss()
		if cookie^uint32(hash)<<4 > 15 {
			decodedMSS = 0
		}
		mss[i] = decodedMSS
	}
}

// hashRecords hashes the first n records.
func (c *chunk[T]) hashRecords(key *sip.State, n int) {
	layout := &message.Cookies6
	if is4[T]() {
		layout = &message.Cookies4
	}
	for i := sip.Batch(key, layout, unsafe.Pointer(&c.hashes), unsafe.Pointer(&c.records), n, 0); i < n; i++ {
		r := &c.records[i]
		c.hashes[i] = uint64(toMessageTuple(&r.tuple).Cookie(key, r.clientSeq, uint32(r.params)))
	}
}

func is4[T anyTuple]() bool { return unsafe.Sizeof(*new(T)) == unsafe.Sizeof(secureseq.Tuple4{}) }

func toMessageTuple[T anyTuple](t *T) message.Tuple {
	if is4[T]() {
		return message.Tuple{V4: (*message.Tuple4)(unsafe.Pointer(t))}
	}
	return message.Tuple{V6: (*message.Tuple6)(unsafe.Pointer(t))}
}
