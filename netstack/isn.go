package netstack

import (
	"time"

	"github.com/netseq/netseq/secureseq"
)

// An ISNGenerator gives one stack its initial sequence numbers and timestamp offsets.
// It is safe for concurrent use.
type ISNGenerator struct {
	generator       *secureseq.Generator
	offsetGenerator *secureseq.Generator // has a constant clock, since reading the stack's costs more than the hash
}

// NewISNGenerator returns a generator that is keyed by a stack's secret, and reads its clock.
func NewISNGenerator(secret *[16]byte, clock Clock) *ISNGenerator {
	key := makeKey(secret)
	return &ISNGenerator{
		generator:       secureseq.New(secureseq.Config{Key: key, Now: clock.readTime}),
		offsetGenerator: secureseq.New(secureseq.Config{Key: key, Now: func() time.Time { return time.Unix(0, 0) }}),
	}
}

// ISN returns a connection's initial sequence number, like Linux's secure_tcp_seq
// (RFC 9293, section 3.4.1).
func (g *ISNGenerator) ISN(t Tuple) uint32 { return generateISN(g.generator, t).Seq }

// TSOffset returns the offset of a connection's timestamps (RFC 7323, section 5.4).
func (g *ISNGenerator) TSOffset(t Tuple) uint32 { return generateISN(g.offsetGenerator, t).TSOffset }

func generateISN(g *secureseq.Generator, t Tuple) secureseq.ISN {
	if t.is4() {
		isn, _ := g.TCP(t.Local, t.Remote) // the endpoints are valid, and of one family
		return isn
	}
	return g.TCPv6SequenceNumber(secureseq.Tuple6{ // TCP would unmap ::ffff:a.b.c.d
		Local: t.Local.Addr().As16(), LocalPort: t.Local.Port(),
		Remote: t.Remote.Addr().As16(), RemotePort: t.Remote.Port(),
	})
}
