package message

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInPlaceAndCopiedAddrPortsMatch(t *testing.T) {
	require.True(t, layoutMatches, "netip.AddrPort has changed: results are correct, but slow until addrPortFields is updated")
	defer func() { layoutMatches = true }()
	for _, layoutMatches = range []bool{true, false} {
		for _, text := range []string{
			"0.0.0.0:0", "192.0.2.1:65535", "[::ffff:192.0.2.1]:258", "[::ffff:192.0.2.1%a]:1",
			"[::]:0", "[::192.0.2.1]:1", "[::1:ffff:192.0.2.1]:1", "[1::ffff:192.0.2.1]:1", "[102:304:506:708:90a:b0c:d0e:f10%a]:258",
		} {
			p := netip.MustParseAddrPort(text)
			var expected Tuple
			if a := p.Addr().Unmap(); a.Is4() {
				expected.V4 = &Tuple4{a.As4(), a.As4(), p.Port(), p.Port()}
			} else {
				expected.V6 = &Tuple6{a.As16(), a.As16(), p.Port(), p.Port()}
			}
			actual, err := new(TupleBuffer).Set(&p, &p)
			require.NoError(t, err)
			assert.Equal(t, expected, actual, "%s, in place: %v", text, layoutMatches)

			portOnly := netip.AddrPortFrom(netip.Addr{}, 80)
			_, err = new(TupleBuffer).Set(&p, &portOnly)
			assert.ErrorIs(t, err, ErrInvalidAddress)
		}
	}
}
