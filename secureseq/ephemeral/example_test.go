package ephemeral_test

import (
	"fmt"
	"log"
	"net/netip"
	"sync"
	"time"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/siphash"
)

func ExamplePicker_Pick() {
	var g secureseq.Generator
	ports, err := ephemeral.NewPicker(ephemeral.Config{Generator: &g})
	if err != nil {
		log.Fatal(err)
	}
	localAddr, remote := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddrPort("198.51.100.2:443")

	type tuple struct{ local, remote netip.AddrPort }
	var inUse sync.Map // of tuples; delete one when its connection has closed
	port, err := ports.Pick(localAddr, remote, func(port uint16) (bool, error) {
		_, taken := inUse.LoadOrStore(tuple{netip.AddrPortFrom(localAddr, port), remote}, true)
		return !taken, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = g.TCP(netip.AddrPortFrom(localAddr, port), remote) // the ISN comes second, since it depends on the port
	fmt.Println(32768 <= port && port <= 60999, err)
	// Output: true <nil>
}

func ExamplePicker_PickUnconnected() {
	ports, err := ephemeral.NewPicker(ephemeral.Config{Low: 5000, High: 5001})
	if err != nil {
		log.Fatal(err)
	}
	var bound sync.Map // of ports, since such a socket may send anywhere
	for range 3 {
		_, err := ports.PickUnconnected(func(port uint16) (bool, error) {
			_, taken := bound.LoadOrStore(port, true)
			return !taken, nil
		})
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// ephemeral: no free port in the range
}

func ExamplePicker_SetRange() {
	ports, err := ephemeral.NewPicker(ephemeral.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ports.SetRange(5000, 5000))
	fmt.Println(ports.SetRange(9000, 8000))
	fmt.Println(ports.PickUnconnected(func(uint16) (bool, error) { return true, nil }))
	// Output:
	// <nil>
	// ephemeral: invalid port range: Low = 9000 is greater than High = 8000
	// 5000 <nil>
}

// A fixed key and clock give the same ports on every run and architecture.
func ExampleAlgorithm() {
	g := secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes([16]byte{1}), Now: func() time.Time { return time.Unix(0, 0) }})
	local, remote := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddrPort("198.51.100.2:443")
	for _, algorithm := range []ephemeral.Algorithm{ephemeral.PerDestination, ephemeral.LinuxDoubleHash, ephemeral.LinuxSimpleHash} {
		ports, err := ephemeral.NewPicker(ephemeral.Config{Generator: g, Algorithm: algorithm})
		if err != nil {
			log.Fatal(err)
		}
		var picked [4]uint16
		for i := range picked {
			picked[i], _ = ports.Pick(local, remote, func(uint16) (bool, error) { return true, nil })
		}
		fmt.Println(algorithm, picked)
	}
	// Output:
	// PerDestination [52842 55809 41512 57799]
	// LinuxDoubleHash [59010 59020 59034 59042]
	// LinuxSimpleHash [52138 52140 52142 52144]
}

func ExamplePicker_MarshalBinary() {
	local, remote := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddrPort("198.51.100.2:443")
	acceptPort := func(uint16) (bool, error) { return true, nil }
	var g secureseq.Generator
	ports, _ := ephemeral.NewPicker(ephemeral.Config{Generator: &g}) // the default range and table can't fail
	ports.Pick(local, remote, acceptPort)

	savedKey := g.Key().Bytes()
	savedPorts, err := ports.MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}

	// In the new process, restore the key first.
	restored, _ := ephemeral.NewPicker(ephemeral.Config{Generator: secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes(savedKey)})})
	if err := restored.UnmarshalBinary(savedPorts); err != nil {
		log.Fatal(err)
	}
	expected, _ := ports.Pick(local, remote, acceptPort)
	actual, _ := restored.Pick(local, remote, acceptPort)
	fmt.Println(actual == expected)
	// Output: true
}

func ExamplePicker_UnmarshalBinary() {
	saved, _ := ephemeral.NewPicker(ephemeral.Config{Generator: new(secureseq.Generator)})
	checkpoint, _ := saved.MarshalBinary()

	other, _ := ephemeral.NewPicker(ephemeral.Config{Generator: new(secureseq.Generator)})
	fmt.Println(other.UnmarshalBinary(checkpoint))
	// Output: ephemeral: checkpoint was saved under another key; restore the generator's key first
}
