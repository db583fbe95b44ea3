package secureseq_test

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

func Example() {
	local := netip.MustParseAddrPort("192.0.2.1:49152")
	remote := netip.MustParseAddrPort("198.51.100.2:443")
	first, _ := secureseq.TCP(local, remote)
	again, _ := secureseq.TCP(local, remote)
	fmt.Println(first.TSOffset == again.TSOffset)
	// Output: true
}

func ExampleNew() {
	t := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 49152,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 443,
	}
	g := secureseq.New(secureseq.Config{Timestamps: secureseq.TimestampsOff})
	fmt.Println(g.TCPSequenceNumber(t).TSOffset)
	// Output: 0
}

func ExampleGenerator_TCP() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	local := netip.MustParseAddrPort("192.0.2.1:49152")
	fmt.Println(g.TCP(local, netip.MustParseAddrPort("198.51.100.2:443")))
	_, err := g.TCP(local, netip.MustParseAddrPort("[2001:db8::2]:443"))
	fmt.Println(errors.Is(err, secureseq.ErrMixedFamilies))
	// Output:
	// {2817362263 170512475} <nil>
	// true
}

func ExampleGenerator_DCCP() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	fmt.Println(g.DCCP(netip.MustParseAddrPort("192.0.2.1:49152"), netip.MustParseAddrPort("198.51.100.2:443")))
	// Output: 229092077963607 <nil>
}

func ExampleGenerator_TCPSequenceNumber() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 49152,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 443,
	}
	fmt.Printf("%+v\n", g.TCPSequenceNumber(t))
	// Output: {Seq:2817362263 TSOffset:170512475}
}

func ExampleGenerator_TCPv6SequenceNumber() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple6{
		Local: netip.MustParseAddr("2001:db8::1").As16(), LocalPort: 49152,
		Remote: netip.MustParseAddr("2001:db8::2").As16(), RemotePort: 443,
	}
	fmt.Printf("%+v\n", g.TCPv6SequenceNumber(t))
	// Output: {Seq:3644194078 TSOffset:2142968206}
}

func ExampleGenerator_DCCPSequenceNumber() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 49152,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 443,
	}
	fmt.Println(g.DCCPSequenceNumber(t))
	// Output: 229092077963607
}

func ExampleGenerator_DCCPv6SequenceNumber() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple6{
		Local: netip.MustParseAddr("2001:db8::1").As16(), LocalPort: 49152,
		Remote: netip.MustParseAddr("2001:db8::2").As16(), RemotePort: 443,
	}
	fmt.Println(g.DCCPv6SequenceNumber(t))
	// Output: 28101320244510
}

func ExampleGenerator_IPv4PortEphemeral() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	fmt.Println(g.IPv4PortEphemeral([4]byte{192, 0, 2, 1}, [4]byte{198, 51, 100, 2}, 443))
	// Output: 2629177349600844388
}

func ExampleGenerator_IPv6PortEphemeral() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	local, remote := netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	fmt.Println(g.IPv6PortEphemeral(local.As16(), remote.As16(), 443))
	// Output: 3077683476927134164
}

func ExampleGenerator_TCPSequenceNumbers() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 49152,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 443,
	}
	tuples := []secureseq.Tuple4{{}, t}
	isns := make([]secureseq.ISN, len(tuples))
	g.TCPSequenceNumbers(isns, tuples)
	fmt.Println(isns[1].Seq)
	// Output: 2817362263
}

func ExampleGenerator_TCPv6SequenceNumbers() {
	// A fixed key and clock, for reproducible output. A real stack omits both.
	g := secureseq.New(secureseq.Config{
		Key: siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}),
		Now: func() time.Time { return time.Unix(0, 0) },
	})
	t := secureseq.Tuple6{
		Local: netip.MustParseAddr("2001:db8::1").As16(), LocalPort: 49152,
		Remote: netip.MustParseAddr("2001:db8::2").As16(), RemotePort: 443,
	}
	tuples := []secureseq.Tuple6{{}, t}
	isns := make([]secureseq.ISN, len(tuples))
	g.TCPv6SequenceNumbers(isns, tuples)
	fmt.Println(isns[1].Seq)
	// Output: 3644194078
}

func ExampleGenerator_SetKey() {
	t := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 49152,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 443,
	}
	var original, restored secureseq.Generator
	checkpoint := original.Key().Bytes()
	restored.SetKey(siphash.KeyFromBytes(checkpoint))
	fmt.Println(restored.TCPSequenceNumber(t).TSOffset == original.TCPSequenceNumber(t).TSOffset)
	// Output: true
}

func ExampleGenerator_Rekey() {
	var original secureseq.Generator
	clone := secureseq.New(secureseq.Config{Key: original.Key()})
	clone.Rekey()
	fmt.Println(clone.Key().Equal(original.Key()))
	// Output: false
}
