package sip

// A Backend is a set of kernels.
type Backend uint8

// The back ends, in increasing order of preference. Only 386 has assembly for a single
// message. On amd64 the compiler's code is as fast, and passes the words in registers.
const (
	Portable Backend = iota // Go, with no batch kernel
	SSE2                    // 386: one state word to a vector register, and no batch kernel
	SSSE3                   // 386: as SSE2, and batches of 2
	AVX2                    // batches of 4 and 8; on 386, as SSE2, and batches of 4
	AVX512                  // batches of 4 to 32; on 386, two state words to a register, and batches of 4 and 8
)

// Backends lists every back end, available here or not.
var Backends = [...]Backend{Portable, SSE2, SSSE3, AVX2, AVX512}

// Best is the most preferred available back end.
var Best = func() (best Backend) {
	for _, b := range Backends {
		if b.Available() {
			best = b
		}
	}
	return best
}()

func (b Backend) String() string {
	return [...]string{"portable", "sse2", "ssse3", "avx2", "avx512"}[b]
}
