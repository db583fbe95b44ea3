package syncookie_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/testkit"
)

func TestEveryClientMSS(t *testing.T) {
	r := testkit.NewRandom()
	j := newJar(testkit.Portable, r.Bytes(32), false, 100*minute)
	for addressLength, defaultMSS := range map[int]int{4: 536, 16: 1220} {
		f := r.Flow(addressLength)
		for clientMSS := range math.MaxUint16 + 1 {
			cookie, encodedMSS := j.makeCookie(f, 7, uint16(clientMSS))
			mss := int(j.checkCookie(f, 7, cookie))
			minMSS, maxMSS := 216, max(clientMSS, 216) // RFC 9293 forbids rounding up
			switch {
			case clientMSS == 0:
				minMSS, maxMSS = defaultMSS, defaultMSS
			case 1140 <= clientMSS && clientMSS <= 1500, 8940 <= clientMSS && clientMSS <= 9176: // up to an MTU of 9216
				minMSS = (clientMSS*9 + 9) / 10
			case clientMSS >= 536:
				minMSS = 536
			}
			if mss != int(encodedMSS) || mss < minMSS || mss > maxMSS {
				t.Fatalf("clientMSS %d: Make returned %d and Check returned %d", clientMSS, encodedMSS, mss)
			}
		}
	}
}

func TestCommonClientMSSValues(t *testing.T) {
	r := testkit.NewRandom()
	j := newJar(testkit.Portable, r.Bytes(32), false, 100*minute)
	for clientMSS, expected := range map[uint16]uint16{
		1: 216, 200: 216, 512: 216, 536: 536, 1200: 1140,
		1160: 1140, 1220: 1220, 1240: 1220, 1360: 1340, 1380: 1340, // WireGuard and Tailscale
		1440: 1440, 1452: 1440, 1460: 1460, 8940: 8940, 8960: 8940,
	} {
		for _, addressLength := range []int{4, 16} {
			_, mss := j.makeCookie(r.Flow(addressLength), 7, clientMSS)
			assert.Equal(t, expected, mss, "clientMSS %d", clientMSS)
		}
	}
}
