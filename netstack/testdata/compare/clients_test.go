package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// A clientStack is the clients' TCP. Its errors wrap Linux's errnos, or os.ErrDeadlineExceeded.
type clientStack interface {
	// dial uses an ephemeral port if localPort is 0. The deadline also applies to the connection's I/O.
	dial(f family, localPort, remotePort uint16, deadline time.Time) (clientConn, error)
	receivePacket([]byte)
}

type clientConn interface {
	io.ReadWriteCloser
	hasWindowScaleAndSACK() bool
	abort() // sends a RST
}

// A clientFunc runs one client, and returns nil if the server served it.
type clientFunc func(family) error

// A clientStep is one action of a connected client.
type clientStep func(clientConn) error

var errDial = errors.New("dial failed")

func (r *scenarioRun) dial(f family, localPort, remotePort uint16) (clientConn, error) {
	return r.dialWithTimeout(f, localPort, remotePort, r.clientTimeout)
}

func (e *environment) dialWithTimeout(f family, localPort, remotePort uint16, timeout time.Duration) (clientConn, error) {
	c, err := e.client.dial(f, localPort, remotePort, time.Now().Add(timeout))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDial, err)
	}
	return c, nil
}

func runStepsAndClose(c clientConn, steps ...clientStep) error {
	defer c.Close()
	for _, step := range steps {
		if err := step(c); err != nil {
			return err
		}
	}
	return nil
}

// newClientFrom returns a client that connects, and then runs steps in order.
func (r *scenarioRun) newClientFrom(localPort, remotePort uint16, steps ...clientStep) clientFunc {
	return func(f family) error {
		c, err := r.dial(f, localPort, remotePort)
		if err != nil {
			return err
		}
		return runStepsAndClose(c, steps...)
	}
}

func (r *scenarioRun) newClient(port uint16, steps ...clientStep) clientFunc {
	return r.newClientFrom(0, port, steps...)
}

// newEchoClient returns the default client, whose request is one segment.
func (r *scenarioRun) newEchoClient(port uint16) clientFunc {
	return r.newClient(port, echoShortRequest)
}

// withFamily ignores the family that the client's group assigns.
func (c clientFunc) withFamily(f family) clientFunc { return func(family) error { return c(f) } }

const shortRequestSize = 100

var echoShortRequest = echoBytes(shortRequestSize)

// echoBytes sends size bytes, and verifies that the server returns the same.
func echoBytes(size int) clientStep {
	return func(c clientConn) error {
		request := make([]byte, size)
		rand.NewChaCha8([32]byte{}).Read(request)
		writeErr := make(chan error, 1)
		go func() {
			_, err := c.Write(request)
			writeErr <- err
		}()
		// A socket reports a reset only once, to either call.
		return errors.Join(readAndCompare(c, request), <-writeErr)
	}
}

func readGreeting(c clientConn) error { return readAndCompare(c, []byte(greeting)) }

func readAndCompare(c clientConn, expected []byte) error {
	actual := make([]byte, len(expected))
	if _, err := io.ReadFull(c, actual); err != nil {
		return err
	}
	if !bytes.Equal(expected, actual) {
		return fmt.Errorf("the %d bytes received differ from those expected", len(actual))
	}
	return nil
}

func idleFor(d time.Duration) clientStep {
	return func(clientConn) error { time.Sleep(d); return nil }
}

func abortConnection(c clientConn) error { c.abort(); return nil }

func checkWindowScaleAndSACK(c clientConn) error {
	if !c.hasWindowScaleAndSACK() {
		return errors.New("the handshake didn't negotiate both the window scale and SACK")
	}
	return nil
}

// newHappyEyeballsClient returns a client that dials IPv6, and IPv4 too once that has
// finished or taken 250 ms. It uses the first connection that is established (RFC 8305).
func (r *scenarioRun) newHappyEyeballsClient(port uint16) clientFunc {
	type attempt struct {
		conn clientConn
		err  error
	}
	return func(family) error {
		attempts, startIPv4 := make(chan attempt, 2), make(chan struct{})
		dialFamily := func(f family) {
			c, err := r.dial(f, 0, port)
			attempts <- attempt{c, err}
		}
		r.clients.Go(func() { dialFamily(v6) }) // the run waits for both attempts, since they use the client stack
		r.clients.Go(func() {
			select {
			case <-startIPv4:
			case <-time.After(250 * time.Millisecond):
			}
			dialFamily(v4)
		})
		winner := <-attempts
		close(startIPv4)
		if winner.err != nil {
			winner = <-attempts
		} else {
			r.clients.Go(func() {
				if loser := <-attempts; loser.err == nil {
					loser.conn.Close()
				}
			})
		}
		if winner.err != nil {
			return winner.err
		}
		return runStepsAndClose(winner.conn, echoShortRequest)
	}
}
