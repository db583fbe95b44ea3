package netstack_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

func TestISNsEqualTheLibrarys(t *testing.T) {
	var clock fakeClock
	isnGenerator := netstack.NewISNGenerator(&secret, clock.read)
	generator := secureseq.New(secureseq.Config{Key: siphash.KeyFromBytes(secret), Now: clock.readTime})
	for _, tuple := range tuples {
		clock.now += 61 * time.Second
		expected, err := generator.TCP(tuple.Local, tuple.Remote)
		require.NoError(t, err)
		assert.Equal(t, expected, secureseq.ISN{Seq: isnGenerator.ISN(tuple), TSOffset: isnGenerator.TSOffset(tuple)})
	}
}

func TestInvalidAddressesDoNotPanic(t *testing.T) {
	generator, responder, allocator := netstack.NewISNGenerator(&secret, readZeroClock), newResponder(), newPortAllocator(0, 1000, 1999)
	endpoints := []netip.AddrPort{{}, tuple4.Local, tuple6.Local, netip.MustParseAddrPort("[::ffff:192.0.2.1]:80")}
	for _, local := range endpoints {
		for _, remote := range endpoints {
			tuple := netstack.Tuple{Local: local, Remote: remote}
			generator.ISN(tuple)
			assert.True(t, isValid(responder, tuple, makeFinalACK(responder, tuple, linuxSYN)), tuple)
			_, ok := allocator.Pick(tuple, reserveAnyPort)
			assert.True(t, ok, tuple)
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	secret := [16]byte([]byte("~~~~~~~~~~~~~~~~"))
	for _, holder := range []any{netstack.NewISNGenerator(&secret, readZeroClock), netstack.NewCookieResponder(&secret, readZeroClock, 7)} {
		text := fmt.Sprintf("%[1]v %+[1]v %#[1]v %[1]d %[1]x %[1]s", holder)
		for _, form := range []string{"~~~~", "7e7e7e7e", "126 126", "0x7e, 0x7e", fmt.Sprint(uint64(0x7e7e7e7e7e7e7e7e))} {
			assert.NotContains(t, text, form)
		}
	}
}

func TestNothingAllocates(t *testing.T) {
	generator, responder, allocator := netstack.NewISNGenerator(&secret, readZeroClock), newResponder(), newPortAllocator(0, 1000, 1999)
	testkit.AssertNoAllocation(t, 100, func() {
		for _, tuple := range tuples {
			generator.ISN(tuple)
			isValid(responder, tuple, makeFinalACK(responder, tuple, linuxSYN))
			allocator.Pick(tuple, reserveAnyPort)
		}
	})
}
