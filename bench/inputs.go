// Package bench holds the benchmark cases of netseq bench. A network stack doesn't need it.
package bench

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"time"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/sip"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

// tupleCount random inputs defeat branch prediction. Loops index them with a uint8.
const tupleCount = 256

// batchSize is the number of items in a large batch.
const batchSize = 1000

// sink prevents dead-code elimination.
//
//lint:ignore U1000 it is only written
var sink uint64

// inputs are shared by all cases.
type inputs struct {
	random                 *rand.ChaCha8
	tuples4                [tupleCount]secureseq.Tuple4
	tuples6                [tupleCount]secureseq.Tuple6
	endpoints4, endpoints6 endpoints // the same tuples
	key                    siphash.Key
	referenceKey           reference.Key // the same key
}

// endpoints are tuples as arguments for the netip API.
type endpoints struct{ local, remote [tupleCount]netip.AddrPort }

func (e *endpoints) set(i int, local, remote netip.Addr, localPort, remotePort uint16) {
	e.local[i], e.remote[i] = netip.AddrPortFrom(local, localPort), netip.AddrPortFrom(remote, remotePort)
}

type tuple interface {
	secureseq.Tuple4 | secureseq.Tuple6
}

func newInputs() *inputs {
	in := &inputs{random: rand.NewChaCha8([32]byte{}), key: siphash.NewKey()}
	in.referenceKey = reference.NewKey(in.key.Bytes())
	for i := range tupleCount {
		t := &in.tuples6[i]
		t.Local, t.Remote = [16]byte(in.randomBytes(16)), [16]byte(in.randomBytes(16))
		t.LocalPort, t.RemotePort = uint16(in.random.Uint64()), uint16(in.random.Uint64())
		in.tuples4[i] = secureseq.Tuple4{Local: [4]byte(t.Local[:]), Remote: [4]byte(t.Remote[:]), LocalPort: t.LocalPort, RemotePort: t.RemotePort}
		in.endpoints4.set(i, netip.AddrFrom4(in.tuples4[i].Local), netip.AddrFrom4(in.tuples4[i].Remote), t.LocalPort, t.RemotePort)
		in.endpoints6.set(i, netip.AddrFrom16(t.Local), netip.AddrFrom16(t.Remote), t.LocalPort, t.RemotePort)
	}
	return in
}

func (in *inputs) randomBytes(n int) []byte {
	b := make([]byte, n)
	in.random.Read(b) // never fails
	return b
}

// keyForBackend returns in.key, bound to back end b.
func (in *inputs) keyForBackend(b sip.Backend) siphash.Key {
	s, key := new(sip.State), in.key.Bytes()
	s.Init(&key, b)
	return siphash.Key(sip.KeyOf(s))
}

// repeatTuples returns n tuples, repeating tuples as often as needed.
func repeatTuples[T tuple](tuples *[tupleCount]T, n int) []T {
	out := make([]T, n)
	for i := 0; i < n; {
		i += copy(out[i:], tuples[:])
	}
	return out
}

func readUnixNano() uint64 { return uint64(time.Now().UnixNano()) }

func readFixedClock() time.Time { return time.Unix(1<<30, 0) }

// withTargets sets c's target speed-up on amd64 and 386. The portable back end has no targets.
func withTargets(c measure.Case, amd64, i386 float64) measure.Case {
	if sip.Best != sip.Portable {
		c.TargetSpeedUp = selectByArch(amd64, i386)
	}
	return c
}

// selectByArch returns the value for GOARCH, or 0 on other architectures.
func selectByArch(amd64, i386 float64) float64 {
	return map[string]float64{"amd64": amd64, "386": i386}[runtime.GOARCH]
}

// selectAVX512Target returns target if the back end is AVX-512, and otherwise 0.
func selectAVX512Target(target float64) float64 {
	if sip.Best >= sip.AVX512 {
		return target
	}
	return 0
}
