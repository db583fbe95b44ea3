package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// A gvisorClient is a clientStack that runs upstream gVisor, whichever variant the server is.
type gvisorClient struct {
	*host

	mu            sync.Mutex
	synACKOptions map[flowID]header.TCPSynOptions // of each flow's latest SYN-ACK
}

func newGVisorClient(t testing.TB, o options, send func([]byte)) *gvisorClient {
	c := &gvisorClient{host: newHost(t, v4.swapAddresses(), upstreamVariant.options), synACKOptions: map[flowID]header.TCPSynOptions{}}
	c.setTCPOption(&tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: 1 << 20, Max: maxBufferSizeForScale(o.scale)})
	c.attachToLink(v6.swapAddresses(), func(b []byte) {
		if p, ok := parsePacket(b); ok && p.isSYN() && !o.timestamps {
			p.stripOption(header.TCPOptionTS) // gVisor has no option that disables timestamps
		}
		send(b)
	})
	return c
}

// maxBufferSizeForScale returns a receive buffer limit for which Linux and gVisor both choose scale.
func maxBufferSizeForScale(scale int) int { return 48 << 10 << scale }

func (c *gvisorClient) receivePacket(b []byte) {
	if p, _ := parsePacket(b); p.isSYNACK() {
		c.mu.Lock()
		c.synACKOptions[p.flow()] = header.ParseSynOptions(p.Options(), true)
		c.mu.Unlock()
	}
	c.injectPacket(b)
}

func (c *gvisorClient) dial(f family, localPort, remotePort uint16, deadline time.Time) (clientConn, error) {
	queue := new(waiter.Queue)
	ep, err := c.stack.NewEndpoint(tcp.ProtocolNumber, f.protocol, queue)
	if err != nil {
		return nil, errors.New(err.String())
	}
	entry, writable := waiter.NewChannelEntry(waiter.WritableEvents)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)

	if localPort != 0 {
		err = ep.Bind(tcpip.FullAddress{Addr: toAddress(f.peer), Port: localPort})
	}
	if err == nil {
		err = ep.Connect(tcpip.FullAddress{Addr: toAddress(f.local), Port: remotePort})
	}
	if _, started := err.(*tcpip.ErrConnectStarted); started {
		select {
		case <-writable:
			err = ep.LastError()
		case <-time.After(time.Until(deadline)):
			err = &tcpip.ErrTimeout{}
		}
	}
	if err != nil {
		ep.Close()
		return nil, translateGVisorError(errors.New(err.String()))
	}
	local, _ := ep.GetLocalAddress()
	conn := &gvisorConn{gonet.NewTCPConn(queue, ep), ep, c, flowID{local.Addr, local.Port}}
	conn.SetDeadline(deadline)
	return conn, nil
}

// translateGVisorError wraps the error that Linux would return. Package gonet keeps only an error's text.
func translateGVisorError(err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return fmt.Errorf("%w: %w", os.ErrDeadlineExceeded, err)
	}
	for errno, cause := range map[unix.Errno]tcpip.Error{
		unix.ECONNREFUSED: &tcpip.ErrConnectionRefused{}, unix.ECONNRESET: &tcpip.ErrConnectionReset{}, unix.ETIMEDOUT: &tcpip.ErrTimeout{},
	} {
		if strings.HasSuffix(err.Error(), cause.String()) {
			return fmt.Errorf("%w: %w", errno, err)
		}
	}
	return err
}

type gvisorConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	client   *gvisorClient
	flow     flowID
}

func (c *gvisorConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	return n, translateGVisorError(err)
}

func (c *gvisorConn) Write(b []byte) (int, error) {
	n, err := c.TCPConn.Write(b)
	return n, translateGVisorError(err)
}

func (c *gvisorConn) hasWindowScaleAndSACK() bool {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	o := c.client.synACKOptions[c.flow]
	return o.WS != noScale && o.SACKPermitted
}

func (c *gvisorConn) abort() { c.endpoint.Abort() }
