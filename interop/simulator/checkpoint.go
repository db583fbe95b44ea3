package simulator

import (
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// A checkpoint needs no keys, which are derived from the seed. Apart from its keys, a host has state only in its picker.
type checkpoint struct {
	Seed    uint64
	Now     time.Time
	Traffic *rand.PCG
	Digest  [sha256.Size]byte
	Pickers [][]byte
}

// Save writes a checkpoint, for [Load].
func (n *Network) Save(w io.Writer) error {
	c := checkpoint{Seed: n.seed, Now: n.now, Traffic: n.traffic, Digest: n.digest}
	for _, h := range n.hosts {
		saved, err := h.ports.MarshalBinary()
		if err != nil {
			return err
		}
		c.Pickers = append(c.Pickers, saved)
	}
	return gob.NewEncoder(w).Encode(c)
}

// Load returns a network that continues as the saved one would have.
func Load(r io.Reader) (*Network, error) {
	var c checkpoint
	if err := gob.NewDecoder(r).Decode(&c); err != nil {
		return nil, fmt.Errorf("reading the checkpoint: %w", err)
	}
	n, err := New(c.Seed, len(c.Pickers))
	if err != nil {
		return nil, err
	}
	n.now, n.traffic, n.digest = c.Now, c.Traffic, c.Digest
	for id, saved := range c.Pickers {
		if err := n.hosts[id].ports.UnmarshalBinary(saved); err != nil {
			return nil, fmt.Errorf("host %d: %w", id, err)
		}
	}
	return n, nil
}
