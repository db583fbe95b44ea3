package sip_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/testkit"
)

func TestClearFrameZeroesClearedBytes(t *testing.T) {
	zeroRunBytes, longest := 0, 0
	for _, word := range testkit.CaptureStackResidue(sip.ClearFrame) {
		if zeroRunBytes += 4; word != 0 {
			zeroRunBytes = 0
		}
		longest = max(longest, zeroRunBytes)
	}
	assert.GreaterOrEqual(t, longest, sip.ClearedBytes)
}
