package md5legacy_test

import (
	"crypto/fips140"
	"crypto/md5"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/md5legacy"
)

func TestKnownAnswers(t *testing.T) {
	for _, v := range testkit.ReadVectors(t, "md5.csv", 128) {
		c := md5legacy.Config{Secret: md5legacy.SecretFromBytes([64]byte(v.Hex("secret"))), Now: testkit.NewFixedClock(v.Uint("unix_ns"))}
		expected := v.ExpectedNumbers()
		require.Equal(t, expected, v.Numbers(md5legacy.New(c)), v.Fields)
		c.NoTimestamps, expected.TSOffset = true, 0
		require.Equal(t, expected, v.Numbers(md5legacy.New(c)), v.Fields)
	}
}

// computeMD5 is MD5 built on Transform.
func computeMD5(msg []byte) (digest [16]byte) {
	padded := append(msg[:len(msg):len(msg)], 0x80)
	for len(padded)%64 != 56 {
		padded = append(padded, 0)
	}
	padded = binary.LittleEndian.AppendUint64(padded, 8*uint64(len(msg)))
	state := [4]uint32{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}
	for ; len(padded) > 0; padded = padded[64:] {
		var block [16]uint32
		for i := range block {
			block[i] = binary.LittleEndian.Uint32(padded[4*i:])
		}
		md5legacy.Transform(&state, &block)
	}
	for i, word := range state {
		binary.LittleEndian.PutUint32(digest[4*i:], word)
	}
	return digest
}

func TestTransformAgainstCryptoMD5(t *testing.T) {
	r := testkit.NewRandom()
	for size := range 300 {
		msg := r.Bytes(size)
		fips140.WithoutEnforcement(func() { require.Equal(t, md5.Sum(msg), computeMD5(msg)) })
	}
}

func TestSecretIsGeneratedOrZeroGeneratorPanics(t *testing.T) {
	f, c := testkit.NewRandom().Flow(4), md5legacy.Config{Now: testkit.NewFixedClock(0)}
	assert.NotEqual(t, f.Numbers(md5legacy.New(c)), f.Numbers(md5legacy.New(c)))
	assert.PanicsWithValue(t, "md5legacy: use of uninitialized Generator; call New", func() { f.Numbers(new(md5legacy.Generator)) })
}

func TestNoAllocation(t *testing.T) {
	r, g := testkit.NewRandom(), md5legacy.New(md5legacy.Config{})
	v4, v6 := r.Flow(4), r.Flow(16)
	testkit.AssertNoAllocation(t, 100, func() { v4.Numbers(g); v6.Numbers(g) })
}
