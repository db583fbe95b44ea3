package netstack

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/testkit"
)

// Only a build for a debugger copies the secret on its way to KeyFromBytes, so .ci/run runs this in one too.
func TestASecretStaysOffTheStack(t *testing.T) {
	secret := new([16]byte([]byte("a stack's secret")))
	residue := testkit.CaptureStackResidue(func() { makeKey(secret) })
	for word := range slices.Chunk(secret[:], 4) {
		assert.NotContains(t, residue, binary.NativeEndian.Uint32(word))
	}
}
