package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLikeForLikeRowsReadTheSystemsClockOnce(t *testing.T) {
	defer func(original func() time.Time) { readSystemClock = original }(readSystemClock)
	readCount := 0
	readSystemClock = func() time.Time { readCount++; return time.Time{} }
	for _, g := range CycleTable()[:port4] {
		for _, c := range g.Cases {
			expected := 10
			if strings.HasSuffix(c.Name, "_tuned") {
				expected = 0
			}
			readCount = 0
			require.NoError(t, c.Run(10))
			assert.Equal(t, expected, readCount, c.Name)
		}
	}
}
