package integration

import (
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/faketime"
	"gvisor.dev/gvisor/pkg/waiter"
)

func TestForwarderWithoutEnableCookiesMatchesUpstream(t *testing.T) {
	f := newForwarderWithoutCookies(t, v4, faketime.NewManualClock())
	f.fillWithSpoofedSYNs(1)
	f.injectSegment(newSYN(50000))
	assert.EqualValues(t, 1, f.stack.Stats().TCP.ForwardMaxInFlightDrop.Value())

	f.endFlood()
	f.injectSegment(newSYN(50000))
	r := receiveOrFail(t, f.requests)
	defer r.Complete(false)
	f.injectSegment(segment{localPort: serverPort, peerPort: 50000, flags: ack})
	assert.Equal(t, rst, f.readSegment().flags, "reply to an ACK while the request is pending")
}

func TestPendingRequestSurvivesEnableCookies(t *testing.T) {
	f := newForwarderWithoutCookies(t, v4, faketime.NewManualClock())
	f.injectSegment(newSYN(50000))
	r := receiveOrFail(t, f.requests)
	enableCookies(f.Forwarder)
	go func() { s, _ := f.completeRequest(r); f.accepted <- s }()
	f.injectSegment(f.readSegment().newReply(ack, "hello"))
	assert.Equal(t, "hello", receiveOrFail(t, f.accepted).read())
}

func TestOnlyValidACKStartsHandler(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f := newFloodedForwarder(t, fam)
		spoofedACK := f.exchangeSYN(newSYN(50000)).newReply(ack, "")
		spoofedACK.ack++
		f.injectSegment(spoofedACK)
		assert.Equal(t, rst, f.readSegment().flags)
		f.injectSegment(f.exchangeSYN(newSYN(50001)).newReply(ack|rst, ""))

		_, r := f.connectByCookie(50002)
		assert.Equal(t, makeEndpointID(netip.AddrPortFrom(fam.local, serverPort), netip.AddrPortFrom(fam.peer, 50002)), r.ID())
	})
}

func TestCookieSYNACKHasDefaultTTL(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f := newFloodedForwarder(t, fam)
		f.requireNoError(f.stack.SetNetworkProtocolOption(fam.protocol, new(tcpip.DefaultTTLOption(99))))
		f.injectSegment(newSYN(50000))
		p := f.link.Read()
		defer p.DecRef()
		assert.EqualValues(t, 99, p.NetworkHeader().Slice()[map[family]int{v4: 8, v6: 7}[fam]])
	})
}

func TestDataBeforeCreateEndpointIsBufferedAndNotified(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	synACK, r := f.connectByCookie(50000)
	f.injectSegment(synACK.newReply(ack|fin, "early"))
	f.readSegmentWithFlags(ack)

	queue := new(waiter.Queue)
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents)
	queue.EventRegister(&entry)
	e, err := r.CreateEndpoint(queue)
	f.requireNoError(err)
	assert.Len(t, readable, 1)
	assert.Equal(t, "early", socket{e, f.host, queue}.read())

	_, err = r.CreateEndpoint(queue)
	assert.Equal(t, &tcpip.ErrInvalidEndpointState{}, err)
	r.Complete(true) // as upstream, this doesn't reset an endpoint that the handler owns
	for f.link.NumQueued() > 0 {
		assert.False(t, f.readSegment().flags.Contains(rst))
	}
	_, err = r.CreateEndpoint(queue)
	assert.Equal(t, &tcpip.ErrInvalidEndpointState{}, err)
	assert.PanicsWithValue(t, "Completing already completed forwarder request", func() { r.Complete(false) })
}

func TestRefusedClientIsResetAndStartsNoSecondHandler(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	for i, sendReset := range []bool{false, true} {
		synACK, r := f.connectByCookie(uint16(50000 + i))
		r.Complete(sendReset)
		assert.Equal(t, synACK.seq+1, f.readSegmentWithFlags(rst).seq)

		f.injectSegment(synACK.newReply(ack, "in flight"))
		require.Equal(t, 1, f.link.NumQueued())
		assert.Equal(t, rst, f.readSegment().flags)
	}
}

func TestCreateEndpointFailsAfterClientReset(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	synACK, r := f.connectByCookie(50000)
	f.injectSegment(synACK.newReply(rst, ""))
	f.waitForResetCount(1)
	_, err := f.completeRequest(r)
	assert.Equal(t, &tcpip.ErrConnectionRefused{}, err)
}

// Some handlers complete their request only when the connection has ended.
func TestConnectedRequestDoesNotConsumeACKs(t *testing.T) {
	f := newForwarder(t, v4, faketime.NewManualClock())
	f.injectSegment(newSYN(50000))
	r := receiveOrFail(t, f.requests)
	defer r.Complete(false)
	go func() { e, _ := r.CreateEndpoint(new(waiter.Queue)); f.accepted <- socket{Endpoint: e} }()
	last := f.readSegment().newReply(ack, "")
	f.injectSegment(last)
	receiveOrFail(t, f.accepted).Abort()
	f.link.Drain()

	f.injectSegment(last)
	assert.Equal(t, 1, f.link.NumQueued(), "RSTs sent")
}

func TestCookieConnectionReservesNoPort(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		f := newFloodedForwarder(t, fam)
		f.connectByCookie(50000)
		f.listen(1)
	})
}

// A synchronousPeer answers each SYN-ACK before the link's write has returned.
type synchronousPeer struct{ *host }

func (p synchronousPeer) WriteNotify() {
	if s := p.readSegment(); s.flags == syn|ack {
		p.injectSegment(s.newReply(rst, ""))
		p.injectSegment(s.newReply(ack, "hello"))
	}
}

func TestLinkMayDeliverDuringWrite(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	defer f.link.RemoveNotify(f.link.AddNotify(synchronousPeer{f.host}))
	go f.injectSegment(newSYN(50000))
	assert.Equal(t, "hello", f.accept().read())
}

func TestConcurrentACKsCreateOneConnection(t *testing.T) {
	f := newFloodedForwarder(t, v4)
	for port := range uint16(200) {
		synACK := f.exchangeSYN(newSYN(50000 + port))
		var wg sync.WaitGroup
		for _, data := range []string{"", "hello", ""} {
			wg.Go(func() { f.injectSegment(synACK.newReply(ack, data)) })
		}
		assert.Equal(t, "hello", f.accept().read())
		wg.Wait()
	}
	assert.Zero(t, f.stack.Stats().TCP.ResetsSent.Value())
	assert.Empty(t, f.requests)
}
func (h *host) waitForResetCount(n uint64) {
	require.Eventually(h, func() bool { return h.stack.Stats().TCP.EstablishedResets.Value() == n }, waitTimeout, time.Millisecond)
}
