// Package lneto uses netseq with lneto's low-level API, which takes an ISN and a
// port from its caller and so needs no fork. The dialler in its package xnet makes its own ISN.
//
// A server uses a [Pool] with lneto's listener, or a [CookieListener] to withstand SYN floods.
package lneto

import (
	"net/netip"
	"sync"

	"github.com/soypat/lneto/tcp"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

// A Dialer opens connections from one local address.
type Dialer struct {
	Local     netip.Addr
	Generator *secureseq.Generator
	Ports     *ephemeral.Picker

	// lneto finds a connection by its local port alone, so this holds ports and not
	// whole tuples. A server that is dialled for a whole cycle can infer the ports in use.
	inUse sync.Map
}

// Open starts conn's handshake with remote. Call release once conn has closed.
func (d *Dialer) Open(conn *tcp.Conn, remote netip.AddrPort) (release func(), err error) {
	port, err := d.Ports.Pick(d.Local, remote, func(port uint16) (bool, error) {
		_, claimed := d.inUse.LoadOrStore(port, true)
		return !claimed, nil
	})
	if err != nil {
		return nil, err
	}
	release = func() { d.inUse.Delete(port) }
	isn, err := d.Generator.TCP(netip.AddrPortFrom(d.Local, port), remote)
	if err == nil {
		err = conn.OpenActive(port, remote, tcp.Value(isn.Seq))
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// A Pool gives a [tcp.Listener] its connections and their ISNs.
type Pool struct {
	Generator *secureseq.Generator
	Idle      chan *tcp.Conn // configured, with capacity for every connection
}

// GetTCP returns no connection if none is idle or the addresses are invalid or of different families.
func (p *Pool) GetTCP(laddr, raddr []byte, lport, rport uint16) (*tcp.Conn, any, tcp.Value) {
	local, _ := netip.AddrFromSlice(laddr) // Generator.TCP rejects an invalid address
	remote, _ := netip.AddrFromSlice(raddr)
	isn, err := p.Generator.TCP(netip.AddrPortFrom(local, lport), netip.AddrPortFrom(remote, rport))
	if err != nil {
		return nil, nil, 0
	}
	select {
	case conn := <-p.Idle:
		return conn, nil, tcp.Value(isn.Seq)
	default:
		return nil, nil, 0
	}
}

// PutTCP aborts conn and returns it to the pool.
func (p *Pool) PutTCP(conn *tcp.Conn) {
	conn.Abort()
	p.Idle <- conn
}

// CheckTimeouts is where a production pool aborts stalled handshakes. This one sets no deadlines.
func (p *Pool) CheckTimeouts() {}
