package netstack_test

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"time"

	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq/syncookie"
)

// A patched gVisor makes these calls when it answers a SYN from Windows with a cookie.
func ExampleCookieResponder() {
	var secret [16]byte
	rand.Read(secret[:])
	start := time.Now()
	responder := netstack.NewCookieResponder(&secret, func() time.Duration { return time.Since(start) }, 7)

	tuple := netstack.Tuple{Local: netip.MustParseAddrPort("192.0.2.1:443"), Remote: netip.MustParseAddrPort("198.51.100.2:49152")}
	syn := syncookie.SYNSegment{Seq: 1000, MSS: 1460, Options: syncookie.Options{HasWindowScale: true, WindowScale: 8, SACK: true}}
	synACK := responder.AnswerSYN(tuple, syn, 0)

	cookie, ok := responder.ValidateACK(tuple, syncookie.ACKSegment{Seq: syn.Seq + 1, Ack: synACK.Seq + 1})
	if ok {
		cookie.MarkUsed()
		clientScale, serverScale := cookie.WindowScales()
		fmt.Println(cookie.MSS, clientScale, serverScale, cookie.Options.SACK)
	}
	// Output: 1460 8 7 true
}
