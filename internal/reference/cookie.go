package reference

import "github.com/netseq/netseq/secureseq"

// A CookieMessage is a tuple, packed for one of the two cookie formulas.
type CookieMessage struct {
	bytes [44]byte
	ipv6  bool
}

// Pack4 packs an IPv4 tuple for a [Jar].
func (m *CookieMessage) Pack4(t *secureseq.Tuple4) *CookieMessage {
	copy(m.bytes[0:], t.Local[:])
	copy(m.bytes[4:], t.Remote[:])
	be.PutUint16(m.bytes[8:], t.LocalPort)
	be.PutUint16(m.bytes[10:], t.RemotePort)
	m.ipv6 = false
	return m
}

// Pack6 packs an IPv6 tuple for a [Jar].
func (m *CookieMessage) Pack6(t *secureseq.Tuple6) *CookieMessage {
	copy(m.bytes[0:], t.Local[:])
	copy(m.bytes[16:], t.Remote[:])
	be.PutUint16(m.bytes[32:], t.LocalPort)
	be.PutUint16(m.bytes[34:], t.RemotePort)
	m.ipv6 = true
	return m
}

// PackLinux4 packs an IPv4 tuple for a [LinuxJar].
func (m *CookieMessage) PackLinux4(t *secureseq.Tuple4) *CookieMessage {
	copy(m.bytes[0:], t.Remote[:])
	copy(m.bytes[4:], t.Local[:])
	be.PutUint16(m.bytes[8:], t.LocalPort)
	be.PutUint16(m.bytes[10:], t.RemotePort)
	m.ipv6 = false
	return m
}

// PackLinux6 packs an IPv6 tuple for a [LinuxJar].
func (m *CookieMessage) PackLinux6(t *secureseq.Tuple6) *CookieMessage {
	copy(m.bytes[0:], t.Remote[:])
	copy(m.bytes[16:], t.Local[:])
	be.PutUint16(m.bytes[36:], t.RemotePort)
	be.PutUint16(m.bytes[38:], t.LocalPort)
	m.ipv6 = true
	return m
}

// findMSSIndex returns the index of the largest entry of table that is at most clientMSS, or 0.
func findMSSIndex(table []uint16, clientMSS uint16, ipv6 bool) uint32 {
	if clientMSS == 0 {
		clientMSS = 536
		if ipv6 {
			clientMSS = 1220
		}
	}
	i := len(table) - 1
	for i > 0 && table[i] > clientMSS {
		i--
	}
	return uint32(i)
}

// A Jar is the default cookie formula.
type Jar Key

var mssTable = [8]uint16{216, 536, 1140, 1220, 1340, 1440, 1460, 8940}

func (j *Jar) computeCookie(m *CookieMessage, clientSeq, count, mssIndex uint32) uint32 {
	n, offset := 8*count+mssIndex, 12
	if m.ipv6 {
		offset = 36
	}
	le.PutUint32(m.bytes[offset:], clientSeq)
	le.PutUint32(m.bytes[offset+4:], n)
	return uint32(Key(*j).Hash(m.bytes[:offset+8]))<<4 | n%16
}

// Make returns a cookie and its MSS.
func (j *Jar) Make(m *CookieMessage, clientSeq uint32, clientMSS uint16, ns uint64) (uint32, uint16) {
	i := findMSSIndex(mssTable[:], clientMSS, m.ipv6)
	return j.computeCookie(m, clientSeq, uint32(ns/60e9), i), mssTable[i]
}

// Check returns a cookie's MSS, or 0.
func (j *Jar) Check(m *CookieMessage, clientSeq, cookie uint32, ns uint64) uint16 {
	count, i := uint32((ns+2e9)/60e9), cookie%8
	if count%2 != cookie/8%2 {
		count--
	}
	if j.computeCookie(m, clientSeq, count, i) != cookie {
		return 0
	}
	return mssTable[i]
}

// A LinuxJar is Linux's cookie formula.
type LinuxJar [2]Key

var linuxMSSTable4, linuxMSSTable6 = [4]uint16{536, 1300, 1440, 1460}, [4]uint16{1220, 1420, 1440, 8940}

func (m *CookieMessage) selectLinuxMSSTable() *[4]uint16 {
	if m.ipv6 {
		return &linuxMSSTable6
	}
	return &linuxMSSTable4
}

func (m *CookieMessage) computeLinuxHash(k Key, count uint32) uint32 {
	offset, length := 12, 16
	if m.ipv6 {
		offset, length = 32, 40
	}
	le.PutUint32(m.bytes[offset:], count)
	return uint32(k.Hash(m.bytes[:length]))
}

// Make returns a cookie and its MSS.
func (j *LinuxJar) Make(m *CookieMessage, clientSeq uint32, clientMSS uint16, ns uint64) (uint32, uint16) {
	table, count := m.selectLinuxMSSTable(), uint32(ns/60e9)
	i := findMSSIndex(table[:], clientMSS, m.ipv6)
	return m.computeLinuxHash(j[0], 0) + clientSeq + count<<24 + (m.computeLinuxHash(j[1], count)+i)%(1<<24), table[i]
}

// Check returns a cookie's MSS, or 0. As in Linux, most spoofed cookies cost one hash.
func (j *LinuxJar) Check(m *CookieMessage, clientSeq, cookie uint32, ns uint64) uint16 {
	remainder, count := cookie-m.computeLinuxHash(j[0], 0)-clientSeq, uint32(ns/60e9)
	if uint8(count) != uint8(remainder>>24) {
		if count--; uint8(count) != uint8(remainder>>24) {
			return 0
		}
	}
	if i := (remainder - m.computeLinuxHash(j[1], count)) % (1 << 24); i < 4 {
		return m.selectLinuxMSSTable()[i]
	}
	return 0
}
