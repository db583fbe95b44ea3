package ephemeral

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/netseq/netseq/internal/message"
)

// A checkpoint is magic, a version byte, a body, and the CRC-32 of those three.
// The body is a header, then the current generation's cursors, the previous generation's and
// Linux's counters, each in ascending order. All is little-endian, without padding.
//
// In version 2, a cursor's counter has the cycle number in its high 16 bits. Version 1 has the
// same layout, with those bits zero, because every cycle then had the first cycle's order. So its
// cursors are restored in cycle 0, however many cycles they had finished, and continue in that order.
//
// Users store checkpoints, so a change to these types, or to what their values
// mean, requires a new version and a reader for the old one. A cursor is saved as a
// seed and a counter. The permutation that maps those to ports is not part of the format.
const (
	magic   = "netseq picker\n"
	version = 2
)

type header struct {
	Algorithm                                 Algorithm
	TableSize                                 uint32
	ConfiguredLow, ConfiguredHigh             uint16
	Low, High                                 uint16
	KeyCheck                                  uint64
	UnconnectedCount, NextRotation            uint64
	RestartCount                              uint32
	CurrentCount, PreviousCount, CounterCount uint32
}

type savedCursor struct {
	Destination, Seed uint64
	Counter           uint32
}

type savedCounter struct{ Index, Delta uint32 }

func (a savedCursor) compare(b savedCursor) int   { return cmp.Compare(a.Destination, b.Destination) }
func (a savedCounter) compare(b savedCounter) int { return cmp.Compare(a.Index, b.Index) }

var le = binary.LittleEndian

// MarshalBinary returns a checkpoint, from which [Picker.UnmarshalBinary] continues
// with exactly the ports that p would give. Equal histories give equal bytes, on
// every architecture. It doesn't hold the key, but keep it as secret as the key.
func (p *Picker) MarshalBinary() ([]byte, error) {
	st := p.state.Load()
	if st == nil {
		return nil, errors.New(zeroPickerMessage)
	}
	st.Lock()
	cache, unconnectedCount, counters := st.cache.Load(), st.unconnectedCount, make([]savedCounter, 0, len(st.counterDeltas))
	current, previous := saveCursors(&cache.current, new(table)), saveCursors(&cache.previous, &cache.current)
	for index, delta := range st.counterDeltas {
		counters = append(counters, savedCounter{index, delta})
	}
	st.Unlock()

	slices.SortFunc(current, savedCursor.compare)
	slices.SortFunc(previous, savedCursor.compare)
	slices.SortFunc(counters, savedCounter.compare)
	h := header{
		Algorithm: p.algorithm, TableSize: p.tableSize, KeyCheck: message.KeyCheck(p.getKey()),
		ConfiguredLow: p.configuredRange.low, ConfiguredHigh: p.configuredRange.high, Low: cache.ports.low, High: cache.ports.high,
		UnconnectedCount: unconnectedCount, NextRotation: cache.nextRotation, RestartCount: cache.restartCount,
		CurrentCount: uint32(len(current)), PreviousCount: uint32(len(previous)), CounterCount: uint32(len(counters)),
	}
	b := bytes.NewBuffer(append([]byte(magic), version))
	err := cmp.Or(binary.Write(b, le, h), binary.Write(b, le, current), binary.Write(b, le, previous), binary.Write(b, le, counters))
	return le.AppendUint32(b.Bytes(), crc32.ChecksumIEEE(b.Bytes())), err
}

func saveCursors(t, excluded *table) (saved []savedCursor) {
	for _, c := range t.cursors[:t.count] {
		if excluded.get(c.destination) == nil {
			saved = append(saved, savedCursor{c.destination, c.seed, c.counter.Load()})
		}
	}
	return saved
}
