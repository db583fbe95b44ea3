package syncookie

import (
	"net/netip"

	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/secureseq"
)

// Make4 returns the sequence number with which to answer a SYN. In t, Local is
// the server. If the SYN has no MSS, pass 0, which stands for 536.
//
// It also returns the client's MSS as the cookie will remember it. That is the
// largest of 216, 536, 1140, 1220, 1340, 1440, 1460 and 8940 that is at most
// clientMSS, or 216 if none is. It limits what the server sends. The SYN-ACK
// should still advertise the server's own MSS.
func (j *Jar) Make4(t secureseq.Tuple4, clientSeq uint32, clientMSS uint16) (cookie uint32, mss uint16) {
	return j.makeCookie(message.Tuple{V4: (*message.Tuple4)(&t)}, clientSeq, clientMSS)
}

// Make6 is [Jar.Make4] for IPv6, where an MSS of 0 stands for 1220.
func (j *Jar) Make6(t secureseq.Tuple6, clientSeq uint32, clientMSS uint16) (cookie uint32, mss uint16) {
	return j.makeCookie(message.Tuple{V6: (*message.Tuple6)(&t)}, clientSeq, clientMSS)
}

// Check4 reports whether a final ACK answers a cookie from [Jar.Make4], and its
// MSS if so. Pass the ACK's sequence number minus 1 as clientSeq, and its
// acknowledgment number minus 1 as cookie. See also [Jar.Active].
func (j *Jar) Check4(t secureseq.Tuple4, clientSeq, cookie uint32) (mss uint16, ok bool) {
	return j.checkCookie(message.Tuple{V4: (*message.Tuple4)(&t)}, clientSeq, cookie)
}

// Check6 is [Jar.Check4] for IPv6.
func (j *Jar) Check6(t secureseq.Tuple6, clientSeq, cookie uint32) (mss uint16, ok bool) {
	return j.checkCookie(message.Tuple{V6: (*message.Tuple6)(&t)}, clientSeq, cookie)
}

// Make is [Jar.Make4] or [Jar.Make6], as the addresses require. It treats them,
// and fails, as [secureseq.Generator.TCP] does.
func (j *Jar) Make(local, remote netip.AddrPort, clientSeq uint32, clientMSS uint16) (cookie uint32, mss uint16, err error) {
	var buffer message.TupleBuffer
	t, err := buffer.Set(&local, &remote)
	if err != nil {
		return 0, 0, err
	}
	cookie, mss = j.makeCookie(t, clientSeq, clientMSS)
	return cookie, mss, nil
}

// Check is [Jar.Check4] or [Jar.Check6], as for [Jar.Make]. An invalid cookie gives ok == false, and a nil error.
func (j *Jar) Check(local, remote netip.AddrPort, clientSeq, cookie uint32) (mss uint16, ok bool, err error) {
	var buffer message.TupleBuffer
	t, err := buffer.Set(&local, &remote)
	if err != nil {
		return 0, false, err
	}
	mss, ok = j.checkCookie(t, clientSeq, cookie)
	return mss, ok, nil
}

func (j *Jar) makeCookie(t message.Tuple, clientSeq uint32, clientMSS uint16) (cookie uint32, mss uint16) {
	mssIndex := defaultTables.forFamily(t.V4 != nil).findIndex(clientMSS) // first, so that it overlaps the reading of the clock
	keys, counter := j.keys.Get(), getJarCounter(j.clock.Wall())
	j.idle.recordCookie(counter)
	if j.linuxExact {
		return makeLinuxCookie(keys, counter, t, clientSeq, clientMSS)
	}
	params := packParams(counter, mssIndex)
	return params.makeCookie(t.Cookie(&keys[0], clientSeq, uint32(params))), params.mss()
}

func (j *Jar) checkCookie(t message.Tuple, clientSeq, cookie uint32) (mss uint16, ok bool) {
	keys, ns := j.keys.Get(), j.clock.Wall()
	if j.linuxExact {
		mss = checkLinuxCookie(keys, getJarCounter(ns), t, clientSeq, cookie)
		return mss, mss != 0
	}
	newestCounter := getNewestJarCounter(ns)
	params := recoverParams(cookie, newestCounter)
	if !j.mayAccept(newestCounter) || cookie != params.makeCookie(t.Cookie(&keys[0], clientSeq, uint32(params))) {
		return 0, false
	}
	return params.mss(), true
}
