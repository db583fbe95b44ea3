package netstack

import "net/netip"

// A Tuple identifies a connection. Local is the stack's endpoint.
//
// An address such as ::ffff:192.0.2.1 counts as IPv6 here. gVisor has already
// turned a socket's mapped addresses into IPv4, so any that remain came in an IPv6 header.
type Tuple struct{ Local, Remote netip.AddrPort }

func (t Tuple) is4() bool { return t.Local.Addr().Is4() && t.Remote.Addr().Is4() }

// toCookieEndpoints returns endpoints that a [syncookie.Responder] treats as t's family.
//
// The responder unmaps ::ffff:a.b.c.d. It would then fail on a pair of which only one is
// mapped, and otherwise make a cookie that is valid for the IPv4 connection. So a mapped
// address moves to the multicast prefix, which no TCP endpoint has.
func (t Tuple) toCookieEndpoints() (local, remote netip.AddrPort) {
	if t.is4() {
		return t.Local, t.Remote
	}
	return escapeMapped(t.Local), escapeMapped(t.Remote)
}

func escapeMapped(endpoint netip.AddrPort) netip.AddrPort {
	if addr := endpoint.Addr(); addr.Is6() && !addr.Is4In6() {
		return endpoint
	}
	bytes := endpoint.Addr().As16()
	bytes[0] = 0xff
	return netip.AddrPortFrom(netip.AddrFrom16(bytes), endpoint.Port())
}
