package netstack_test

import (
	"net/netip"
	"time"

	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq/syncookie"
)

const clientISN = 1000

var (
	secret = [16]byte([]byte("a stack's secret"))

	tuple4 = netstack.Tuple{Local: netip.MustParseAddrPort("192.0.2.1:80"), Remote: netip.MustParseAddrPort("198.51.100.2:50000")}
	tuple6 = netstack.Tuple{Local: netip.MustParseAddrPort("[2001:db8::1]:80"), Remote: netip.MustParseAddrPort("[2001:db8::2]:50000")}
	tuples = []netstack.Tuple{tuple4, tuple6}

	linuxSYN = syncookie.SYNSegment{
		Seq: clientISN, MSS: 1460, Options: syncookie.Options{HasWindowScale: true, WindowScale: 7, SACK: true}, HasTimestamp: true,
	}
)

// A fakeClock advances only when a test adds to now.
type fakeClock struct{ now time.Duration }

func (c *fakeClock) read() time.Duration { return c.now }
func (c *fakeClock) readTime() time.Time { return time.Unix(0, int64(c.now)) }

func readZeroClock() time.Duration { return 0 }

func newResponder() *netstack.CookieResponder {
	return netstack.NewCookieResponder(&secret, readZeroClock, 5)
}

// makeFinalACK sends syn to r, and returns the client's reply to the SYN-ACK.
func makeFinalACK(r *netstack.CookieResponder, tuple netstack.Tuple, syn syncookie.SYNSegment) syncookie.ACKSegment {
	synACK := r.AnswerSYN(tuple, syn, 123456)
	return syncookie.ACKSegment{Seq: syn.Seq + 1, Ack: synACK.Seq + 1, HasTimestamp: synACK.HasTimestamp, TSEcr: synACK.TSVal}
}

func isValid(r *netstack.CookieResponder, tuple netstack.Tuple, ack syncookie.ACKSegment) bool {
	_, ok := r.ValidateACK(tuple, ack)
	return ok
}
