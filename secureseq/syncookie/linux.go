package syncookie

import (
	"github.com/netseq/netseq/internal/message"
	"github.com/netseq/netseq/internal/secret"
)

// Linux's cookie is a sum, in 32-bit arithmetic, with a hash under each key:
//
//	cookie = hash0(tuple, 0) + clientSeq + counter<<24 + (hash1(tuple, counter) + mssIndex) mod 2^24
const (
	linuxCounterShift = 24
	linuxHashMask     = 1<<linuxCounterShift - 1
)

func makeLinuxCookie(keys *secret.Keys, counter uint32, t message.Tuple, clientSeq uint32, clientMSS uint16) (cookie uint32, mss uint16) {
	table := linuxTables.forFamily(t.V4 != nil)
	i := table.findIndex(clientMSS)
	low := (t.LinuxCookie(&keys[1], counter) + i) & linuxHashMask
	return t.LinuxCookie(&keys[0], 0) + clientSeq + counter<<linuxCounterShift + low, table.values[i]
}

// checkLinuxCookie returns the MSS of a cookie whose counter is counter or counter-1, or 0.
func checkLinuxCookie(keys *secret.Keys, counter uint32, t message.Tuple, clientSeq, cookie uint32) (mss uint16) {
	remainder := cookie - t.LinuxCookie(&keys[0], 0) - clientSeq
	age := uint8(counter - remainder>>linuxCounterShift)
	if age > 1 {
		return 0
	}
	values := &linuxTables.forFamily(t.V4 != nil).values
	if i := (remainder - t.LinuxCookie(&keys[1], counter-uint32(age))) & linuxHashMask; i < uint32(len(values)) {
		return values[i]
	}
	return 0
}
