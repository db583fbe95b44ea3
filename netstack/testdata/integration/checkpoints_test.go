package integration

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gvisor.dev/gvisor/pkg/state"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"
)

// A checkpoint holds a stack and its sockets.
type checkpoint struct {
	stack     *stack.Stack
	endpoints []tcpip.Endpoint
	queues    []*waiter.Queue
}

// A savableLink saves nothing, since a restored stack gets a new link.
type savableLink struct{ *channel.Endpoint }

func (*savableLink) StateTypeName() string                     { return "integration.savableLink" }
func (*savableLink) StateFields() []string                     { return nil }
func (*savableLink) StateSave(state.Sink)                      {}
func (l *savableLink) StateLoad(context.Context, state.Source) { l.Endpoint = channel.New(0, mtu, "") }

func init() {
	state.Register((*checkpoint)(nil))
	state.Register((*savableLink)(nil))
}

func (*checkpoint) StateTypeName() string { return "integration.checkpoint" }
func (*checkpoint) StateFields() []string { return []string{"stack", "endpoints", "queues"} }

func (c *checkpoint) StateSave(s state.Sink) {
	s.Save(0, &c.stack)
	s.Save(1, &c.endpoints)
	s.Save(2, &c.queues)
}

func (c *checkpoint) StateLoad(_ context.Context, s state.Source) {
	s.Load(0, &c.stack)
	s.Load(1, &c.endpoints)
	s.Load(2, &c.queues)
}

// The calls that restore a checkpoint differ between versions of gVisor.
type restorable interface{ ReplaceConfig(*stack.Stack) }

func (h *host) saveCheckpoint(sockets ...socket) []byte {
	c := checkpoint{stack: h.stack}
	for _, s := range sockets {
		c.endpoints, c.queues = append(c.endpoints, s.Endpoint), append(c.queues, s.queue)
	}
	if _, ok := any(h.stack).(restorable); !ok {
		h.Skip("this gVisor can't restore a whole stack")
	}
	if s, ok := any(h.stack).(interface{ EnableSaveRestore() }); ok {
		s.EnableSaveRestore()
	}
	h.stack.Pause()
	defer h.stack.Resume()
	var saved bytes.Buffer
	_, err := state.Save(context.Background(), &saved, &c)
	require.NoError(h, err)
	return saved.Bytes()
}

// gVisor coordinates a restore through global variables, so only one can run at a time.
var restoreMutex sync.Mutex

func restoreCheckpoint(t testing.TB, f family, o stack.Options, saved []byte) (*host, []socket) {
	restoreMutex.Lock()
	defer restoreMutex.Unlock()
	var c checkpoint
	_, err := state.Load(context.Background(), bytes.NewReader(saved), &c)
	require.NoError(t, err)

	// A checkpoint has no links or routes, so they come from a new stack.
	h := newHost(t, f, o)
	configSource := h.stack
	t.Cleanup(configSource.Close)
	h.stack = c.stack
	if s, ok := any(h.stack).(interface{ ResetConfig() }); ok {
		s.ResetConfig()
	}
	any(h.stack).(restorable).ReplaceConfig(configSource)
	h.stack.Restore()
	tcpip.AsyncLoading.Wait()

	var sockets []socket
	for i, e := range c.endpoints {
		sockets = append(sockets, socket{e, h, c.queues[i]})
	}
	return h, sockets
}

func TestSaveAndRestore(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f family) {
		h := newHost(t, f, stack.Options{})
		listener := h.listen(10)
		synACK := h.exchangeSYN(newSYN(50000))
		h.injectSegment(synACK.newReply(ack, ""))
		connected := listener.accept()
		h.setAlwaysUseCookies(true)
		cookie := h.exchangeSYN(newSYN(50001))
		h.requireNoError(h.newSocket().Bind(tcpip.FullAddress{})) // so that the picker has its key
		saved := h.saveCheckpoint(listener, connected)

		var picked [2][8]uint16
		for i := range picked {
			h, sockets := restoreCheckpoint(t, f, stack.Options{}, saved)
			listener, connected := sockets[0], sockets[1]
			h.injectSegment(synACK.newReply(ack, "still open"))
			assert.Equal(t, "still open", connected.read())

			// As in upstream gVisor, a restored listener has new secrets for its cookies.
			h.exchangeSYN(newSYN(50002))
			h.injectSegment(cookie.newReply(ack, ""))
			h.readSegmentWithFlags(rst)
			h.injectSegment(h.exchangeSYN(newSYN(50003)).newReply(ack, "a new client"))
			assert.Equal(t, "a new client", listener.accept().read())

			for j := range picked[i] {
				picked[i][j] = h.dial().localPort()
			}
		}
		assert.NotEqual(t, picked[0], picked[1], "two restores pick different ports")
	})
}

func TestForwarderCookieConnectionIsRestored(t *testing.T) {
	// A checkpoint can't hold a manual clock, or a handler that waits for its handshake.
	f := newForwarder(t, v4, nil)
	f.startFlood()
	synACK := f.exchangeSYN(newSYN(50000))
	f.injectSegment(synACK.newReply(ack, ""))
	connected := f.accept()
	f.endFlood()

	h, sockets := restoreCheckpoint(t, v4, stack.Options{}, f.saveCheckpoint(connected))
	time.AfterFunc(10*time.Millisecond, func() { h.injectSegment(synACK.newReply(ack, "still open")) }) // while read waits
	assert.Equal(t, "still open", sockets[0].read())
}

// A checkpoint holds no handlers, so nothing could ever read from such a connection.
func TestRestoreResetsUnclaimedCookieConnections(t *testing.T) {
	forEachFamily(t, func(t *testing.T, fam family) {
		t.Parallel() // the flood starts in real time
		f := newForwarder(t, fam, nil)
		f.startFlood()
		queued := f.exchangeSYN(newSYN(40000))
		pendingSYNACK, pendingRequest := f.connectByCookie(40001)
		f.occupyCookieHandlers(maxInFlight - 1)
		f.injectSegment(queued.newReply(ack, ""))
		f.endFlood()
		saved := f.saveCheckpoint()

		h, _ := restoreCheckpoint(t, fam, stack.Options{}, saved)
		for _, synACK := range []segment{queued, pendingSYNACK} {
			request := synACK.newReply(ack, "hello")
			h.injectSegment(request)
			reply := h.readSegment()
			for reply.peerPort != request.peerPort {
				reply = h.readSegment()
			}
			assert.True(t, reply.flags.Contains(rst), "port %d: reply %+v is not a RST", request.peerPort, reply)
			assert.Equal(t, request.ack, reply.seq, "sequence number of the RST")
		}
		assert.Eventually(t, func() bool { return len(h.stack.RegisteredEndpoints()) == 0 }, waitTimeout, time.Millisecond, "endpoints remain")

		// Saving resets nothing on the stack that continues to run.
		f.injectSegment(pendingSYNACK.newReply(ack, "pending"))
		f.injectSegment(queued.newReply(ack, "queued"))
		conn, err := f.completeRequest(pendingRequest)
		f.requireNoError(err)
		assert.Equal(t, "pending", conn.read())
		assert.Equal(t, "queued", f.accept().read())
	})
}
