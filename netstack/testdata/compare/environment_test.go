package integration

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// The port selects what a forwarder's handler does. On any other port, it serves the client immediately.
const (
	refusedPort         = 81 // refuses immediately
	unreachablePort     = 82 // refuses after 3 s, as when its own dial times out
	slowPort            = 83 // serves after 2 s
	ipv4OnlyPort        = 84 // refuses IPv6
	ignoredPort         = 85 // calls Complete(false) after 3 s, without an endpoint
	verySlowPort        = 86 // serves after 25 s
	completeOnClosePort = 87 // calls Complete only when the connection has closed
)

var handlerDelays = map[uint16]time.Duration{
	unreachablePort: 3 * time.Second, ignoredPort: 3 * time.Second, slowPort: 2 * time.Second, verySlowPort: 25 * time.Second,
}

const greeting = "220 ready\r\n"

// An environmentConfig describes a server, its clients and the link between them.
type environmentConfig struct {
	maxInFlight   int            // a forwarder's, or 0 for a listener
	backlog       int            // a listener's; 129 if 0
	serve         func(net.Conn) // serveEcho if nil
	manualStart   bool           // the test starts the server and the flood itself
	synRate       int            // spoofed SYNs a second
	roundTrip     time.Duration  // 20 ms if 0
	uplinkRate    int            // the server's, in bits a second; 0 is unlimited
	families      []family       // of the listener, the clients and the flood; both if nil
	clientOptions options        // the window scale and timestamps of a client's SYN; linuxOptions if zero

	// useLinuxTCP selects Linux's TCP as the client, in real time. Otherwise the
	// client is upstream gVisor, and the environment must be in a synctest bubble.
	useLinuxTCP bool
}

func (c environmentConfig) isForwarder() bool { return c.maxInFlight > 0 }

func serveEcho(c net.Conn) { io.Copy(c, c) }

func serveGreetingAndEcho(c net.Conn) {
	io.WriteString(c, greeting)
	serveEcho(c)
}

// An environment is a running server of one variant, with a client stack and an emulated link.
type environment struct {
	environmentConfig
	*host // the server
	emulatedLink
	variant stackVariant
	client  clientStack

	cancel       func() // stops the flood, the link and the handlers' delays
	cancelFlood  func()
	sendToClient func([]byte)

	ingressMutex   sync.RWMutex // held for reading while a packet enters the server
	ingressBlocked bool

	spoofedSYNCount     atomic.Uint32
	handlerCount        atomic.Int64 // handlers started so far
	spoofedHandlerCount atomic.Int64 // those that a spoofed SYN started
}

// Unless c.manualStart is set, newEnvironment returns once the server runs and any flood has taken effect.
func newEnvironment(t testing.TB, c environmentConfig, v stackVariant) *environment {
	if c.serve == nil {
		c.serve = serveEcho
	}
	if c.families == nil {
		c.families = []family{v4, v6}
	}
	c.clientOptions = cmp.Or(c.clientOptions, linuxOptions)

	e := &environment{environmentConfig: c, variant: v}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	t.Cleanup(e.cancel)
	e.delay, e.bitRate = cmp.Or(c.roundTrip, 20*time.Millisecond)/2, c.uplinkRate
	if !c.useLinuxTCP {
		e.packetGap = 10 * time.Microsecond
	}

	sendToServer := e.startDelayQueue(e.deliverToServer)
	if c.useLinuxTCP {
		e.client = newLinuxClient(t, c.clientOptions, sendToServer)
	} else {
		e.client = newGVisorClient(t, c.clientOptions, sendToServer)
	}
	e.sendToClient = e.startDelayQueue(e.client.receivePacket)
	e.setServerHost(newHost(t, v4, v.options))

	switch {
	case c.manualStart:
		return e
	case c.isForwarder():
		v.installForwarder(e.stack, c.maxInFlight, e.handleRequest)
	default:
		go e.runAcceptLoop(e.listenOnPort(serverPort))
	}
	if c.synRate > 0 {
		e.startFlood(serverPort, c.synRate)
	}
	return e
}

func (e *environment) setServerHost(h *host) {
	h.attachToLink(map[family]family{v4: v6, v6: v4}[h.family], e.sendToClient)
	h.Cleanup(e.stop)
	e.ingressMutex.Lock()
	defer e.ingressMutex.Unlock()
	e.host, e.ingressBlocked = h, false
}

func (e *environment) deliverToServer(packet []byte) {
	e.ingressMutex.RLock()
	defer e.ingressMutex.RUnlock()
	if !e.ingressBlocked {
		e.injectPacket(packet)
	}
}

// blockIngress drops all later packets to the server, and waits until it has processed the earlier ones.
func (e *environment) blockIngress() {
	e.ingressMutex.Lock()
	defer e.ingressMutex.Unlock()
	if !e.ingressBlocked {
		e.ingressBlocked = true
		e.processQueuedSegments()
	}
}

// stop must precede closing the stack. Patched or not, a stack waits
// indefinitely for a connection that is created while the stack is closing.
func (e *environment) stop() {
	e.cancel()
	e.blockIngress()
	if !e.useLinuxTCP {
		synctest.Wait()
	}
}

func (e *environment) listenOnPort(port uint16) socket {
	queue := new(waiter.Queue)
	ep, err := e.stack.NewEndpoint(tcp.ProtocolNumber, e.families[len(e.families)-1].protocol, queue)
	e.requireNoError(err)
	ep.SocketOptions().SetV6Only(len(e.families) == 1)
	e.requireNoError(ep.Bind(tcpip.FullAddress{Port: port}))
	e.requireNoError(ep.Listen(cmp.Or(e.backlog, maxInFlight+1)))
	return socket{ep, e.host, queue}
}

func (e *environment) runAcceptLoop(s socket) {
	listener := gonet.NewTCPListener(s.host.stack, s.queue, s.Endpoint)
	for {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		e.handlerCount.Add(1)
		go e.serveAndClose(c)
	}
}

func (e *environment) serveAndClose(c net.Conn) {
	defer c.Close()
	e.serve(c)
}

// handleRequest is a handler as programs write them for upstream gVisor.
func (e *environment) handleRequest(r forwarderRequest) {
	e.handlerCount.Add(1)
	id := r.ID()
	if !isClientAddress(toAddress(getRemoteEndpoint(id).Addr())) {
		e.spoofedHandlerCount.Add(1)
	}
	running := sleepUnlessDone(e.ctx, handlerDelays[getLocalEndpoint(id).Port()])
	switch port := getLocalEndpoint(id).Port(); {
	case !running, port == refusedPort, port == unreachablePort, port == ipv4OnlyPort && getLocalEndpoint(id).Addr().Is6():
		r.Complete(true)
		return
	case port == ignoredPort:
		r.Complete(false)
		return
	}

	queue := new(waiter.Queue)
	ep, err := r.CreateEndpoint(queue)
	if getLocalEndpoint(id).Port() == completeOnClosePort {
		defer r.Complete(err != nil)
	} else {
		r.Complete(err != nil)
	}
	if err == nil {
		e.serveAndClose(gonet.NewTCPConn(queue, ep))
	}
}

func (e *environment) tcpStats() tcpip.TCPStats { return e.stack.Stats().TCP }
