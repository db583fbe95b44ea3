package main

import (
	"crypto/rand"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/soypat/lneto/tcp"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/seqnum"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	_ "gvisor.dev/gvisor/pkg/tcpip/transport/tcp" // has generateSecureISN

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
)

//go:linkname generateSecureISN gvisor.dev/gvisor/pkg/tcpip/transport/tcp.generateSecureISN
func generateSecureISN(id stack.TransportEndpointID, clock tcpip.Clock, seed [16]byte) seqnum.Value

// sink prevents dead-code elimination.
//
//lint:ignore U1000 it is only written
var sink uint32

// Each side gets the same 256 random tuples, already in its own form.
type tuple struct {
	local, remote         []byte
	localPort, remotePort uint16
}

func newGroups() []measure.Group {
	var v4 [256]secureseq.Tuple4
	var v6 [256]secureseq.Tuple6
	var slices4, slices6 [256]tuple
	binary.Read(rand.Reader, binary.BigEndian, &v4) // never fails
	binary.Read(rand.Reader, binary.BigEndian, &v6)
	for i := range v4 {
		slices4[i] = tuple{v4[i].Local[:], v4[i].Remote[:], v4[i].LocalPort, v4[i].RemotePort}
		slices6[i] = tuple{v6[i].Local[:], v6[i].Remote[:], v6[i].LocalPort, v6[i].RemotePort}
	}

	g, jar := secureseq.Default(), new(syncookie.Jar)
	isn4 := func(n int) {
		for i := range n {
			sink += g.TCPSequenceNumber(v4[uint8(i)]).Seq
		}
	}
	isn6 := func(n int) {
		for i := range n {
			sink += g.TCPv6SequenceNumber(v6[uint8(i)]).Seq
		}
	}
	cookie4 := func(n int) {
		for i := range n {
			cookie, _ := jar.Make4(v4[uint8(i)], uint32(i), 1460)
			sink += cookie
		}
	}
	cookie6 := func(n int) {
		for i := range n {
			cookie, _ := jar.Make6(v6[uint8(i)], uint32(i), 1460)
			sink += cookie
		}
	}
	backToBack := []measure.Group{
		newLnetoISNGroup("4", &slices4, isn4), newLnetoISNGroup("6", &slices6, isn6),
		newGVisorISNGroup("4", &slices4, isn4), newGVisorISNGroup("6", &slices6, isn6),
	}
	all := backToBack
	for _, g := range append(slices.Clip(backToBack), newLnetoCookieGroup("4", &slices4, cookie4), newLnetoCookieGroup("6", &slices6, cookie6)) {
		all = append(all, g.WithCallInterval(measure.ConnectionInterval))
	}
	return all
}

func withTarget(c measure.Case, speedUp float64) measure.Case {
	c.TargetSpeedUp = speedUp
	return c
}

func newLnetoISNGroup(ipVersion string, tuples *[256]tuple, runNetseq func(int)) measure.Group {
	key, start := secureseq.Default().Key().Bytes(), time.Now()
	return measure.Group{ID: "lneto" + ipVersion, Title: "an IPv" + ipVersion + " TCP ISN, against lneto", Cases: []measure.Case{
		measure.NewCase("tcp.ISN+time.Since", func(n int) {
			for i := range n {
				t := &tuples[uint8(i)]
				sink += uint32(tcp.ISN(&key, int64(time.Since(start)), t.local, t.remote, t.localPort, t.remotePort))
			}
		}),
		withTarget(measure.NewCase("netseq", runNetseq), 2),
	}}
}

func newGVisorISNGroup(ipVersion string, tuples *[256]tuple, runNetseq func(int)) measure.Group {
	var ids [256]stack.TransportEndpointID
	for i, t := range tuples {
		local, _ := netip.AddrFromSlice(t.local)
		remote, _ := netip.AddrFromSlice(t.remote)
		ids[i] = stack.TransportEndpointID{Local: netip.AddrPortFrom(local, t.localPort), Remote: netip.AddrPortFrom(remote, t.remotePort)}
	}
	clock, seed := tcpip.NewStdClock(), secureseq.Default().Key().Bytes()
	return measure.Group{ID: "gvisor" + ipVersion, Title: "an IPv" + ipVersion + " TCP ISN, against gVisor", Cases: []measure.Case{
		measure.NewCase("generateSecureISN", func(n int) {
			for i := range n {
				sink += uint32(generateSecureISN(ids[uint8(i)], clock, seed))
			}
		}),
		withTarget(measure.NewCase("netseq", runNetseq), 2),
	}}
}

func newLnetoCookieGroup(ipVersion string, tuples *[256]tuple, runNetseq func(int)) measure.Group {
	var jar tcp.SYNCookieJar
	err := jar.Reset(tcp.SYNCookieConfig{Rand: rand.Reader})
	return measure.Group{ID: "lneto-cookie" + ipVersion, Title: "making an IPv" + ipVersion + " cookie, against lneto's, which has a mixer of its own and reads no clock", Cases: []measure.Case{
		{Name: "MakeSYNCookie", Run: func(n int) error {
			for i := range n {
				t := &tuples[uint8(i)]
				sink += uint32(jar.MakeSYNCookie(t.remote, t.local, t.remotePort, t.localPort, tcp.Value(i)))
			}
			return err
		}},
		measure.NewCase("netseq", runNetseq),
	}}
}
