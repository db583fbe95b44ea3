package ephemeral

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/netseq/netseq/internal/message"
)

// UnmarshalBinary restores a checkpoint, and any range that [Picker.SetRange]
// had set. The picker must have the Config of the one that was saved, and its
// generator must have that key already. After an error, p is unchanged.
//
// It reads every earlier release's format. Format 1 didn't count cycles,
// so its cursors are restored in their first cycle.
func (p *Picker) UnmarshalBinary(b []byte) error {
	st := p.state.Load()
	if st == nil {
		return errors.New(zeroPickerMessage)
	}
	saved, err := p.readCheckpoint(b)
	if err != nil {
		return fmt.Errorf("ephemeral: %w", err)
	}
	st.Lock()
	defer st.Unlock()
	st.cache.Store(saved.cache.Load())
	st.unconnectedCount, st.counterDeltas = saved.unconnectedCount, saved.counterDeltas
	return nil
}

// readCheckpoint validates b and decodes it. Its errors never show a seed or a hash, which derive from the key.
func (p *Picker) readCheckpoint(b []byte) (*state, error) {
	h, r, err := readHeader(b)
	if err != nil {
		return nil, err
	}
	if err := p.checkConfig(h); err != nil {
		return nil, err
	}
	st, err := r.readEntries(h)
	if err != nil {
		return nil, fmt.Errorf("corrupt checkpoint: %w", err)
	}
	return st, nil
}

// An entryReader reads the cursors and counters that follow a checkpoint's header.
type entryReader struct {
	*bytes.Reader
	version byte
}

// readHeader validates the magic, the checksum and the version, and decodes the header.
func readHeader(b []byte) (h header, r entryReader, err error) {
	if !bytes.HasPrefix([]byte(magic), b[:min(len(b), len(magic))]) {
		return h, r, fmt.Errorf("not a picker checkpoint: the data doesn't start with %q", magic)
	}
	start, end := len(magic)+1, len(b)-crc32.Size
	if end < start {
		return h, r, fmt.Errorf("truncated checkpoint: length is %d bytes, minimum %d", len(b), start+binary.Size(h)+crc32.Size)
	}
	if stored, computed := le.Uint32(b[end:]), crc32.ChecksumIEEE(b[:end]); stored != computed {
		return h, r, fmt.Errorf("corrupt or truncated checkpoint: checksum is %08x, expected %08x", stored, computed)
	}
	r = entryReader{bytes.NewReader(b[start:end]), b[len(magic)]}
	if r.version < 1 || r.version > version {
		return h, r, fmt.Errorf("checkpoint has format version %d, and this release reads versions 1 to %d", r.version, version)
	}
	if binary.Read(r, le, &h) != nil {
		return h, r, fmt.Errorf("corrupt checkpoint: header has %d bytes, expected %d", end-start, binary.Size(h))
	}
	return h, r, nil
}

// checkConfig reports how the saved picker differs from p. A Config may also name the range that SetRange had set.
func (p *Picker) checkConfig(h header) error {
	switch r := [2]uint16{p.configuredRange.low, p.configuredRange.high}; {
	case h.Algorithm != p.algorithm:
		return fmt.Errorf("checkpoint has Algorithm %v, but the picker has %v", h.Algorithm, p.algorithm)
	case h.TableSize != p.tableSize:
		return fmt.Errorf("checkpoint has TableSize %d, but the picker has %d", h.TableSize, p.tableSize)
	case r != [2]uint16{h.ConfiguredLow, h.ConfiguredHigh} && r != [2]uint16{h.Low, h.High}:
		return fmt.Errorf("checkpoint has Low %d and High %d, but the picker has %d and %d", h.ConfiguredLow, h.ConfiguredHigh, r[0], r[1])
	case h.KeyCheck != message.KeyCheck(p.getKey()):
		return errors.New("checkpoint was saved under another key; restore the generator's key first")
	}
	return nil
}

// readEntries returns the saved state. The algorithm and table size in h must be valid.
func (r entryReader) readEntries(h header) (*state, error) {
	cursorLimit, counterLimit := uint32(0), uint32(1)
	switch h.Algorithm {
	case PerDestination:
		cursorLimit, counterLimit = uint32(getGenerationCapacity(h.TableSize)), 0
	case LinuxDoubleHash:
		counterLimit = h.TableSize
	}
	ports, err := newRange(h.Low, h.High)
	expectedLength := int(h.CurrentCount+h.PreviousCount)*binary.Size(savedCursor{}) + int(h.CounterCount)*binary.Size(savedCounter{})
	switch {
	case err != nil || h.Low == 0:
		return nil, fmt.Errorf("range is %d to %d, expected 1 <= Low <= High", h.Low, h.High)
	case h.CurrentCount > cursorLimit:
		return nil, fmt.Errorf("current generation has %d cursors, maximum %d", h.CurrentCount, cursorLimit)
	case h.PreviousCount > cursorLimit:
		return nil, fmt.Errorf("previous generation has %d cursors, maximum %d", h.PreviousCount, cursorLimit)
	case h.CounterCount > counterLimit:
		return nil, fmt.Errorf("counter table has %d entries, maximum %d", h.CounterCount, counterLimit)
	case r.Len() != expectedLength: // the cases above rule out an overflow
		return nil, fmt.Errorf("cursors and counters have %d bytes, expected %d", r.Len(), expectedLength)
	}

	cache := &cursorCache{ports: ports, nextRotation: h.NextRotation, restartCount: h.RestartCount}
	if cache.current, err = r.readCursors(h.CurrentCount, ports, new(table)); err != nil {
		return nil, fmt.Errorf("current generation: %w", err)
	}
	if cache.previous, err = r.readCursors(h.PreviousCount, ports, &cache.current); err != nil {
		return nil, fmt.Errorf("previous generation: %w", err)
	}
	st := &state{unconnectedCount: h.UnconnectedCount}
	st.cache.Store(cache)
	st.counterDeltas, err = r.readCounters(h.CounterCount, counterLimit)
	return st, err
}

// readCursors reads count cursors, none of which may be in current.
func (r entryReader) readCursors(count uint32, ports portRange, current *table) (table, error) {
	saved, t := make([]savedCursor, count), newTable(int(count), nil)
	err := binary.Read(r, le, saved)
	for i, s := range saved {
		switch cycle, offset := s.Counter/cycleUnit, s.Counter%cycleUnit; {
		case offset >= ports.domainSize():
			return table{}, fmt.Errorf("cursor %d has counter offset %d, maximum %d", i, offset, ports.domainSize()-1)
		case r.version == 1 && cycle > 0:
			return table{}, fmt.Errorf("cursor %d has cycle %d, maximum 0 in format version 1", i, cycle)
		case i > 0 && s.compare(saved[i-1]) <= 0:
			return table{}, fmt.Errorf("cursor %d has a destination hash that isn't above cursor %d's", i, i-1)
		case current.get(s.Destination) != nil:
			return table{}, fmt.Errorf("cursor %d has a destination hash that is also in the current generation", i)
		}
		c := &cursor{destination: s.Destination, seed: s.Seed}
		c.counter.Store(s.Counter)
		t.add(c)
	}
	return t, err
}

// readCounters reads count of Linux's counters, from a table of tableSize.
func (r entryReader) readCounters(count, tableSize uint32) (map[uint32]uint32, error) {
	saved, deltas := make([]savedCounter, count), make(map[uint32]uint32, count)
	err := binary.Read(r, le, saved)
	for i, s := range saved {
		switch {
		case s.Index >= tableSize:
			return nil, fmt.Errorf("counter %d has table index %d, maximum %d", i, s.Index, tableSize-1)
		case i > 0 && s.compare(saved[i-1]) <= 0:
			return nil, fmt.Errorf("counter %d has a table index that isn't above counter %d's", i, i-1)
		}
		deltas[s.Index] = s.Delta
	}
	return deltas, err
}
