package message

import (
	"errors"
	"fmt"
	"net/netip"
)

// The errors of [TupleBuffer.Set], which package secureseq exports.
var (
	ErrInvalidAddress = errors.New("invalid IP address")
	ErrMixedFamilies  = errors.New("one address is IPv4 and the other IPv6")
)

// A TupleBuffer is stack storage for either family's tuple.
type TupleBuffer struct {
	v4 Tuple4
	v6 Tuple6
}

// Set fills in the tuple of the addresses' family. As in Linux, ::ffff:a.b.c.d
// counts as IPv4, and zones are ignored.
func (t *TupleBuffer) Set(local, remote *netip.AddrPort) (Tuple, error) {
	switch l, r := viewAddrPort(local), viewAddrPort(remote); {
	case l.is4() && r.is4():
		l.put4(&t.v4.Local)
		r.put4(&t.v4.Remote)
		t.v4.LocalPort, t.v4.RemotePort = l.port, r.port
		return Tuple{V4: &t.v4}, nil
	case l.is6() && r.is6():
		l.put6(&t.v6.Local)
		r.put6(&t.v6.Remote)
		t.v6.LocalPort, t.v6.RemotePort = l.port, r.port
		return Tuple{V6: &t.v6}, nil
	}
	return Tuple{}, newAddressError(local.Addr(), remote.Addr())
}

func newAddressError(local, remote netip.Addr) error {
	switch {
	case !local.IsValid():
		return fmt.Errorf("local: %w", ErrInvalidAddress)
	case !remote.IsValid():
		return fmt.Errorf("remote: %w", ErrInvalidAddress)
	}
	return fmt.Errorf("%w: local %s, remote %s", ErrMixedFamilies, local.WithZone(""), remote.WithZone(""))
}
