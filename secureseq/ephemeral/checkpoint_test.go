package ephemeral_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/siphash"
)

// Byte offsets in a checkpoint.
const (
	versionOffset, tableSizeOffset, lowOffset, countsOffset, entriesOffset = 14, 16, 24, 56, 68

	firstCursorCounterOffset = entriesOffset + 16
)

// fixChecksum returns a copy of b whose last four bytes are the checksum of the rest.
func fixChecksum(b []byte) []byte {
	b = slices.Clone(b[:max(len(b)-4, 0)])
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func TestRestoredRunEqualsUninterruptedRun(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		r, ns := testkit.NewRandom(), uint64(1.8e18)
		// Each picker has a generator of its own, and so an equal key at another address.
		newTestPicker := func() *ephemeral.Picker {
			return newPicker(t, ephemeral.Config{Algorithm: a, Generator: newGeneratorWithClock(&ns), TableSize: 32})
		}
		uninterrupted, restored := newTestPicker(), newTestPicker()
		for step := range 3000 {
			if step%7 == 0 {
				b := marshalPicker(t, restored)
				require.Equal(t, marshalPicker(t, uninterrupted), b)
				restored = newTestPicker()
				pickPort(t, restored, remote) // which the checkpoint must undo
				require.NoError(t, restored.UnmarshalBinary(b))
				clear(b)
			}
			ns += r.Uint64N([]uint64{1e9, 1e9, 1e9, 1e11}[r.IntN(4)])
			to := makeDestination(r.IntN(20))
			runStep := func(p *ephemeral.Picker) [2]uint16 {
				if step%500 == 499 {
					require.NoError(t, p.SetRange(1000, []uint16{1008, 2000}[step/500%2]+uint16(step/500))) // cursors finish cycles in the small ranges
				}
				unconnected, err := p.PickUnconnected(acceptPort)
				require.NoError(t, err)
				return [2]uint16{pickPort(t, p, to), unconnected}
			}
			require.Equal(t, runStep(uninterrupted), runStep(restored))
		}
	})
}

const fixtureTime = 1_800_000_300e9

func newFixtureConfig(a ephemeral.Algorithm) ephemeral.Config {
	return ephemeral.Config{Algorithm: a, Generator: newGeneratorAt(fixtureTime), TableSize: 16}
}

func readFixture(t testing.TB, a ephemeral.Algorithm, variant string) []byte {
	b, err := os.ReadFile("testdata/" + a.String() + "-" + variant + ".checkpoint")
	require.NoError(t, err)
	return b
}

func restoreFixture(t *testing.T, a ephemeral.Algorithm, variant string) *ephemeral.Picker {
	p := newPicker(t, newFixtureConfig(a))
	require.NoError(t, p.UnmarshalBinary(readFixture(t, a, variant)))
	return p
}

// replayFixtureHistory repeats the calls that the fixtures' pickers had received.
func replayFixtureHistory(t *testing.T, a ephemeral.Algorithm) *ephemeral.Picker {
	ns := uint64(fixtureTime - 300e9)
	c := newFixtureConfig(a)
	c.Generator = newGeneratorWithClock(&ns)
	p := newPicker(t, c)
	require.NoError(t, p.SetRange(1024, 65535))
	for i := range 6 {
		pickPorts(t, p, makeDestination(i), i+1)
		p.PickUnconnected(acceptPort)
		ns += 50e9
	}
	return p
}

// The fixtures must never change, since they stand for users' checkpoints. A fixture holds each
// cursor's seed and counter, so PerDestination's ports are those of the current permutation.
func TestStoredFixtures(t *testing.T) {
	expected := map[ephemeral.Algorithm][]uint16{
		ephemeral.PerDestination:  {46355, 29085, 2842, 14250},
		ephemeral.LinuxDoubleHash: {52878, 17176, 16542, 14251},
		ephemeral.LinuxSimpleHash: {23348, 52050, 51258, 14251},
	}
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for _, p := range []*ephemeral.Picker{restoreFixture(t, a, "v1"), restoreFixture(t, a, "v2"), replayFixtureHistory(t, a)} {
			assert.Equal(t, readFixture(t, a, "v2"), marshalPicker(t, p))
			unconnected, _ := p.PickUnconnected(acceptPort)
			assert.Equal(t, expected[a], []uint16{pickPort(t, p, makeDestination(0)), pickPort(t, p, makeDestination(5)), pickPort(t, p, remote), unconnected})
		}
	})
}

// Both fixtures are from a picker that had picked 70,000 ports for remote. Version 1 didn't count
// cycles, so that cursor is restored at the same offset of cycle 0, with the ports that it would have given.
func TestStoredFixturesInTheThirdCycle(t *testing.T) {
	const a, savedPickCount = ephemeral.PerDestination, 70_000
	for _, c := range []struct {
		variant             string
		equivalentPickCount int
		expectedPorts       []uint16
	}{
		{"v1-third-cycle", savedPickCount % defaultPortCount, []uint16{45196, 42440, 51735, 45195}},
		{"v2-third-cycle", savedPickCount, []uint16{45428, 58106, 43851, 49771}},
	} {
		p, control := restoreFixture(t, a, c.variant), newPicker(t, newFixtureConfig(a))
		pickPorts(t, control, remote, c.equivalentPickCount)
		assert.Equal(t, marshalPicker(t, control), marshalPicker(t, p), c.variant)
		ports := pickPorts(t, p, remote, defaultPortCount)
		assert.Equal(t, c.expectedPorts, ports[:4], c.variant)
		assert.True(t, slices.Equal(pickPorts(t, control, remote, defaultPortCount), ports), c.variant)
	}
	assert.Equal(t, readFixture(t, a, "v2-third-cycle"), marshalPicker(t, restoreFixture(t, a, "v2-third-cycle")))
}

func TestConfigMayNameTheRangeThatWasSet(t *testing.T) {
	c := newFixtureConfig(ephemeral.PerDestination)
	c.Low, c.High = 1024, 65535
	assert.NoError(t, newPicker(t, c).UnmarshalBinary(readFixture(t, c.Algorithm, "v2")))
}

// requireRejected checks that restoring b fails with expectedMessage, and leaves p unchanged.
func requireRejected(t *testing.T, p *ephemeral.Picker, b []byte, expectedMessage string) {
	t.Helper()
	before := marshalPicker(t, p)
	require.ErrorContains(t, p.UnmarshalBinary(b), expectedMessage)
	require.Equal(t, before, marshalPicker(t, p))
}

func TestTruncatedOrCorruptCheckpoint(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		valid, p := readFixture(t, a, "v2"), newPicker(t, newFixtureConfig(a))
		pickPort(t, p, remote)
		for i := range valid {
			requireRejected(t, p, valid[:i], "truncated checkpoint")
			for bit := range 8 {
				corrupt := slices.Clone(valid)
				corrupt[i] ^= 1 << bit
				requireRejected(t, p, corrupt, map[bool]string{true: "not a picker checkpoint", false: "checksum is"}[i < versionOffset])
			}
			if i >= versionOffset+5 {
				requireRejected(t, p, fixChecksum(valid[:i]), map[bool]string{true: "header has", false: "cursors and counters have"}[i < entriesOffset+crc32.Size])
			}
		}
		requireRejected(t, p, append(slices.Clone(valid), '\n'), "checksum is")
		requireRejected(t, p, fixChecksum(append(slices.Clone(valid), 0)), "cursors and counters have")
		for _, version := range []byte{0, 3} {
			unknown := slices.Clone(valid)
			unknown[versionOffset] = version
			requireRejected(t, p, fixChecksum(unknown), fmt.Sprint("format version ", version))
		}
	})
}

func TestInvalidCheckpointFields(t *testing.T) {
	firstDestination := readFixture(t, ephemeral.PerDestination, "v2")[entriesOffset:][:8]
	for _, c := range []struct {
		algorithm       ephemeral.Algorithm
		variant         string
		offset          int
		bytes           []byte
		expectedMessage string
	}{
		{ephemeral.LinuxSimpleHash, "v2", lowOffset, []byte{0, 0, 0, 0}, "range is 0 to 0, expected 1 <= Low <= High"},
		{ephemeral.LinuxSimpleHash, "v2", lowOffset, []byte{9, 0, 8, 0}, "range is 9 to 8, expected 1 <= Low <= High"},
		// These counts overflow 32 bits when multiplied by the size of an entry.
		{ephemeral.PerDestination, "v2", countsOffset + 3, []byte{0x40}, "current generation has 1073741825 cursors, maximum 8"},
		{ephemeral.PerDestination, "v2", countsOffset + 7, []byte{0x40}, "previous generation has 1073741829 cursors, maximum 8"},
		{ephemeral.LinuxSimpleHash, "v2", countsOffset + 11, []byte{0x40}, "counter table has 1073741825 entries, maximum 1"},
		{ephemeral.PerDestination, "v2", countsOffset, []byte{2}, "cursors and counters have 120 bytes, expected 140"},
		{ephemeral.PerDestination, "v2", firstCursorCounterOffset, []byte{0x04, 0xfc}, "current generation: cursor 0 has counter offset 64516, maximum 64515"},
		{ephemeral.PerDestination, "v1", firstCursorCounterOffset + 2, []byte{1}, "current generation: cursor 0 has cycle 1, maximum 0 in format version 1"},
		{ephemeral.PerDestination, "v2", entriesOffset + 40, make([]byte, 8), "previous generation: cursor 1 has a destination hash that isn't above cursor 0's"},
		{ephemeral.PerDestination, "v2", entriesOffset + 20, firstDestination, "previous generation: cursor 0 has a destination hash that is also in the current generation"},
		{ephemeral.LinuxDoubleHash, "v2", entriesOffset + 8, make([]byte, 4), "counter 1 has a table index that isn't above counter 0's"},
		{ephemeral.LinuxSimpleHash, "v2", entriesOffset, []byte{1}, "counter 0 has table index 1, maximum 0"},
	} {
		corrupt := readFixture(t, c.algorithm, c.variant)
		copy(corrupt[c.offset:], c.bytes)
		requireRejected(t, newPicker(t, newFixtureConfig(c.algorithm)), fixChecksum(corrupt), "ephemeral: corrupt checkpoint: "+c.expectedMessage)
	}

	c, overfull := newFixtureConfig(ephemeral.PerDestination), readFixture(t, ephemeral.PerDestination, "v2")
	c.TableSize, overfull[tableSizeOffset] = 4, 4
	requireRejected(t, newPicker(t, c), fixChecksum(overfull), "previous generation has 5 cursors, maximum 2")
}

func TestCheckpointOfAnotherConfig(t *testing.T) {
	runForEachAlgorithm(t, func(t *testing.T, a ephemeral.Algorithm) {
		for expectedMessage, change := range map[string]func(*ephemeral.Config){
			"checkpoint has Algorithm " + a.String():  func(c *ephemeral.Config) { c.Algorithm = (a + 1) % 3 },
			"checkpoint has TableSize 16":             func(c *ephemeral.Config) { c.TableSize = 0 },
			"checkpoint has Low 32768 and High 60999": func(c *ephemeral.Config) { c.Low, c.High = 5, 6 },
			"another key": func(c *ephemeral.Config) { c.Generator = secureseq.New(secureseq.Config{Key: siphash.NewKey()}) },
		} {
			c := newFixtureConfig(a)
			change(&c)
			p := newPicker(t, c)
			pickPort(t, p, remote)
			requireRejected(t, p, readFixture(t, a, "v2"), expectedMessage)
		}
	})
}

// Each input is also tried with a valid checksum, which the fuzzer would never find.
func FuzzUnmarshalBinary(f *testing.F) {
	for _, a := range algorithms {
		f.Add(readFixture(f, a, "v1"))
		f.Add(readFixture(f, a, "v2"))
	}
	f.Add(readFixture(f, ephemeral.PerDestination, "v2-third-cycle"))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, a := range algorithms {
			for _, b := range [][]byte{b, fixChecksum(b)} {
				p := newPicker(t, newFixtureConfig(a))
				before := marshalPicker(t, p)
				if p.UnmarshalBinary(b) != nil {
					require.Equal(t, before, marshalPicker(t, p))
					continue
				}
				require.Len(t, marshalPicker(t, p), len(b))
				require.NoError(t, newPicker(t, newFixtureConfig(a)).UnmarshalBinary(marshalPicker(t, p)))
				for i := range 12 {
					require.NotZero(t, pickPort(t, p, makeDestination(i)))
				}
			}
		}
	})
}
