package integration

import (
	"net/netip"
	"reflect"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// gVisor 20261224 replaced its address types with netip's. These conversions compile with either.

//lint:file-ignore SA1019 older versions have only the names that 20261224 deprecates

type stackAddress = tcpip.Address

func toAddress(a netip.Addr) tcpip.Address { return tcpip.AddrFromSlice(a.AsSlice()) }

func toHostPrefix(a netip.Addr) tcpip.AddressWithPrefix {
	if prefix, ok := any(netip.PrefixFrom(a, a.BitLen())).(tcpip.AddressWithPrefix); ok {
		return prefix
	}
	return any(toAddress(a)).(interface {
		WithPrefix() tcpip.AddressWithPrefix
	}).WithPrefix()
}

func makeEndpointID(local, remote netip.AddrPort) (id stack.TransportEndpointID) {
	fields := reflect.ValueOf(&id).Elem()
	for side, endpoint := range map[string]netip.AddrPort{"Local": local, "Remote": remote} {
		if field := fields.FieldByName(side); field.IsValid() {
			field.Set(reflect.ValueOf(endpoint))
		} else {
			fields.FieldByName(side + "Address").Set(reflect.ValueOf(toAddress(endpoint.Addr())))
			fields.FieldByName(side + "Port").SetUint(uint64(endpoint.Port()))
		}
	}
	return id
}

func getLocalEndpoint(id stack.TransportEndpointID) netip.AddrPort  { return getEndpoint(id, "Local") }
func getRemoteEndpoint(id stack.TransportEndpointID) netip.AddrPort { return getEndpoint(id, "Remote") }

func getEndpoint(id stack.TransportEndpointID, side string) netip.AddrPort {
	fields := reflect.ValueOf(id)
	if field := fields.FieldByName(side); field.IsValid() {
		return field.Interface().(netip.AddrPort)
	}
	address := fields.FieldByName(side + "Address").Interface().(tcpip.Address)
	addr, _ := netip.AddrFromSlice(address.AsSlice())
	return netip.AddrPortFrom(addr, uint16(fields.FieldByName(side+"Port").Uint()))
}
