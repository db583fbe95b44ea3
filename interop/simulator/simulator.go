// Package simulator is a minimal network of many hosts on virtual time, which one
// seed replays exactly on any architecture, with or without checkpoints.
package simulator

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// A Network is one simulation run.
type Network struct {
	seed    uint64
	hosts   []host
	now     time.Time
	traffic *rand.PCG
	digest  [sha256.Size]byte
}

type host struct {
	addrs     [2]netip.Addr // IPv4 and IPv6
	generator *secureseq.Generator
	ports     *ephemeral.Picker
	jar       *syncookie.Jar
}

// New returns a network whose hosts use the three port algorithms in turn.
func New(seed uint64, hostCount int) (*Network, error) {
	var keyBytes [16]byte
	binary.LittleEndian.PutUint64(keyBytes[:], seed) // guessable, as a simulation's key may be
	runKey := siphash.KeyFromBytes(keyBytes)

	n := &Network{seed: seed, hosts: make([]host, hostCount), now: time.Unix(0, 0), traffic: rand.NewPCG(seed, 0)}
	for id := range n.hosts {
		var err error
		if n.hosts[id], err = newHost(runKey, uint64(id), ephemeral.Algorithm(id%3), func() time.Time { return n.now }); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func newHost(runKey siphash.Key, id uint64, algorithm ephemeral.Algorithm, now func() time.Time) (host, error) {
	// Each host has an id below 1<<63, so no two derived keys have the same id.
	g := secureseq.New(secureseq.Config{Key: runKey.Derive(id), Now: now})
	jar := syncookie.New(syncookie.Config{Keys: [2]siphash.Key{runKey.Derive(1<<63 | id)}, Now: now})
	ports, err := ephemeral.NewPicker(ephemeral.Config{Generator: g, Algorithm: algorithm})

	a, b, c := byte(id>>16), byte(id>>8), byte(id)
	return host{[2]netip.Addr{netip.AddrFrom4([4]byte{10, a, b, c}), netip.AddrFrom16([16]byte{0xfd, 13: a, b, c})}, g, ports, jar}, err
}

// Run makes connections between random pairs of hosts.
func (n *Network) Run(connections int) error {
	traffic := rand.New(n.traffic)
	for range connections {
		client, server, family := &n.hosts[traffic.IntN(len(n.hosts))], &n.hosts[traffic.IntN(len(n.hosts))], traffic.IntN(2)
		remote := netip.AddrPortFrom(server.addrs[family], 443)
		// Connections close immediately here, so every port is free.
		port, pickErr := client.ports.Pick(client.addrs[family], remote, func(uint16) (bool, error) { return true, nil })
		local := netip.AddrPortFrom(client.addrs[family], port)
		isn, isnErr := client.generator.TCP(local, remote)
		cookie, _, makeErr := server.jar.Make(remote, local, isn.Seq, 1460)

		n.now = n.now.Add(time.Duration(traffic.Int64N(int64(10 * time.Millisecond))))
		mss, ok, checkErr := server.jar.Check(remote, local, isn.Seq, cookie)
		if err := errors.Join(pickErr, isnErr, makeErr, checkErr); err != nil {
			return err
		}
		if !ok {
			return errors.New("the jar rejected a valid cookie")
		}
		n.addToDigest(uint32(port), isn.Seq, isn.TSOffset, cookie, uint32(mss))
	}
	return nil
}

func (n *Network) addToDigest(numbers ...uint32) {
	b := append(make([]byte, 0, 64), n.digest[:]...)
	for _, v := range numbers {
		b = binary.BigEndian.AppendUint32(b, v)
	}
	n.digest = sha256.Sum256(b)
}

// Digest covers every number used so far.
func (n *Network) Digest() [sha256.Size]byte { return n.digest }
