package ephemeral

import (
	"fmt"
	"math"
)

// A portRange is the ports from low to high. A port index is a port's distance from low.
//
// The permutation splits an index into the Feistel halves x and y: index = y*xModulus + x.
// The moduli are as nearly equal as possible, so yModulus <= xModulus <= 256.
type portRange struct{ low, high, xModulus, yModulus uint16 }

func newRange(low, high uint16) (portRange, error) {
	switch {
	case low == 0 && high == 0:
		low, high = 32768, 60999
	case low == 0:
		return portRange{}, fmt.Errorf("ephemeral: invalid port range: Low = 0 with High = %d, but 0 is not a valid port", high)
	case low > high:
		return portRange{}, fmt.Errorf("ephemeral: invalid port range: Low = %d is greater than High = %d", low, high)
	}
	xModulus := uint16(math.Sqrt(float64(high-low))) + 1
	return portRange{low, high, xModulus, (high-low)/xModulus + 1}, nil
}

func (r portRange) portCount() uint32 { return uint32(r.high-r.low) + 1 }

// domainSize is the number of indexes that are permuted, which is the length
// of a cycle. Indexes from portCount up are outside the range, and are skipped.
func (r portRange) domainSize() uint32 { return uint32(r.xModulus) * uint32(r.yModulus) }

func (r portRange) contains(port uint16) bool { return r.low <= port && port <= r.high }
