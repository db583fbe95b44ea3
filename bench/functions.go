package bench

import (
	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
)

const dchestBaseline = "dchest+time.Now"

// A function is one of Linux's six secure_* functions, as a loop of n direct calls for each implementation.
// A call through an interface or a closure would add overhead to both sides of every ratio.
type function struct {
	id, linuxName, title string
	runSipHash           func(g *secureseq.Generator, n int)
	runMD5               func(g *md5legacy.Generator, n int) // nil, and linuxName empty, for port offsets
	runDchest            func(n int)                         // with time.Now
}

// Indexes into the result of [inputs.newFunctions].
const (
	tcp4 = iota
	tcp6
	dccp4
	dccp6
	port4
	port6
)

func consumeISN(isn secureseq.ISN) { sink += uint64(isn.Seq ^ isn.TSOffset) }

func (in *inputs) newFunctions() [6]function {
	v4, v6, key := &in.tuples4, &in.tuples6, in.referenceKey
	return [6]function{
		tcp4: {"tcp4", "secure_tcp_sequence_number", "an IPv4 TCP ISN",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					consumeISN(g.TCPSequenceNumber(v4[uint8(i)]))
				}
			},
			func(g *md5legacy.Generator, n int) {
				for i := range n {
					consumeISN(g.TCPSequenceNumber(v4[uint8(i)]))
				}
			},
			func(n int) {
				for i := range n {
					consumeISN(reference.TCP(key.Flow4(&v4[uint8(i)]), readUnixNano()))
				}
			}},
		tcp6: {"tcp6", "secure_tcpv6_sequence_number", "an IPv6 TCP ISN",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					consumeISN(g.TCPv6SequenceNumber(v6[uint8(i)]))
				}
			},
			func(g *md5legacy.Generator, n int) {
				for i := range n {
					consumeISN(g.TCPv6SequenceNumber(v6[uint8(i)]))
				}
			},
			func(n int) {
				for i := range n {
					consumeISN(reference.TCP(key.Flow6(&v6[uint8(i)]), readUnixNano()))
				}
			}},
		dccp4: {"dccp4", "secure_dccp_sequence_number", "an IPv4 DCCP sequence number",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					sink += g.DCCPSequenceNumber(v4[uint8(i)])
				}
			},
			func(g *md5legacy.Generator, n int) {
				for i := range n {
					sink += g.DCCPSequenceNumber(v4[uint8(i)])
				}
			},
			func(n int) {
				for i := range n {
					sink += reference.DCCP(key.Flow4(&v4[uint8(i)]), readUnixNano())
				}
			}},
		dccp6: {"dccp6", "secure_dccpv6_sequence_number", "an IPv6 DCCP sequence number",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					sink += g.DCCPv6SequenceNumber(v6[uint8(i)])
				}
			},
			func(g *md5legacy.Generator, n int) {
				for i := range n {
					sink += g.DCCPv6SequenceNumber(v6[uint8(i)])
				}
			},
			func(n int) {
				for i := range n {
					sink += reference.DCCP(key.Flow6(&v6[uint8(i)]), readUnixNano())
				}
			}},
		port4: {"port4", "", "an IPv4 port offset",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					t := &v4[uint8(i)]
					sink += g.IPv4PortEphemeral(t.Local, t.Remote, t.RemotePort)
				}
			},
			nil,
			func(n int) {
				for i := range n {
					sink += key.Port4(&v4[uint8(i)], readUnixNano())
				}
			}},
		port6: {"port6", "", "an IPv6 port offset",
			func(g *secureseq.Generator, n int) {
				for i := range n {
					t := &v6[uint8(i)]
					sink += g.IPv6PortEphemeral(t.Local, t.Remote, t.RemotePort)
				}
			},
			nil,
			func(n int) {
				for i := range n {
					sink += key.Port6(&v6[uint8(i)], readUnixNano())
				}
			}},
	}
}

func (f function) newSipHashCase(name string, c secureseq.Config) measure.Case {
	g := secureseq.New(c)
	return measure.NewCase(name, func(n int) { f.runSipHash(g, n) })
}

// newDchestGroup compares f under the default config with the same formula on dchest/siphash and time.Now.
func (f function) newDchestGroup(amd64Target, i386Target float64) measure.Group {
	return measure.Group{ID: f.id, Title: f.title, Cases: []measure.Case{
		measure.NewCase(dchestBaseline, f.runDchest), withTargets(f.newSipHashCase("netseq", secureseq.Config{}), amd64Target, i386Target),
	}}
}

func (f function) newBackToBackGroup(amd64Target, i386Target float64) measure.Group {
	g := f.newDchestGroup(amd64Target, i386Target)
	g.ID, g.Title = g.ID+"-dchest", g.Title+", against the same formula on dchest/siphash"
	return g
}
