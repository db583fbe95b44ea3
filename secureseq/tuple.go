package secureseq

import "github.com/netseq/netseq/internal/message"

// A Tuple4 identifies an IPv4 connection. Addresses are in network byte order, ports
// are integers, and Local is always this host: the destination of a packet
// that has just arrived.
type Tuple4 struct {
	Local, Remote         [4]byte
	LocalPort, RemotePort uint16
}

// A Tuple6 identifies an IPv6 connection, as a [Tuple4] does. Its addresses are
// hashed as they are: for an IPv4-mapped pair, use a Tuple4 or [Generator.TCP].
type Tuple6 struct {
	Local, Remote         [16]byte
	LocalPort, RemotePort uint16
}

func (t *Tuple4) toMessageTuple() message.Tuple { return message.Tuple{V4: (*message.Tuple4)(t)} }
func (t *Tuple6) toMessageTuple() message.Tuple { return message.Tuple{V6: (*message.Tuple6)(t)} }
