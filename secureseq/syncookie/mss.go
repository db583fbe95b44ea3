package syncookie

// jumboMSS is the largest MSS in any table.
const jumboMSS = 8940

// The default MSS values suit Ethernet, jumbo frames and the common tunnels, in both families.
// The minimum leaves room for data after a stack subtracts up to 40 bytes of options.
var defaultMSSValues = [8]uint16{216, 536, 1140, 1220, 1340, 1440, 1460, jumboMSS}

// The MSS that a SYN without the option implies (RFC 9293, section 3.7.1).
const impliedMSS4, impliedMSS6 = 536, 1220

var (
	defaultTables = mssTables{newMSSTable(impliedMSS4, defaultMSSValues[:]...), newMSSTable(impliedMSS6, defaultMSSValues[:]...)}
	linuxTables   = mssTables{
		newMSSTable(impliedMSS4, 536, 1300, 1440, 1460),
		newMSSTable(impliedMSS6, 1220, 1420, 1440, jumboMSS),
	}
)

// mssTables has a table for each family.
type mssTables struct{ v4, v6 mssTable }

func (tables *mssTables) forFamily(is4 bool) *mssTable {
	if is4 {
		return &tables.v4
	}
	return &tables.v6
}

// An mssTable holds the MSS values that a cookie can carry. It is looked up, not
// searched, since the values in a flood's SYNs would defeat branch prediction.
type mssTable struct {
	values  [8]uint16           // ascending, then 0 for each index that is unused
	indexes [jumboMSS + 1]uint8 // for each MSS, the index of the largest value that is at most it, or 0
}

func newMSSTable(impliedMSS uint16, values ...uint16) (t mssTable) {
	copy(t.values[:], values)
	i := 0
	for clientMSS := range t.indexes {
		if i+1 < len(values) && clientMSS == int(values[i+1]) {
			i++
		}
		t.indexes[clientMSS] = uint8(i)
	}
	t.indexes[0] = t.indexes[impliedMSS]
	return t
}

func (t *mssTable) findIndex(clientMSS uint16) uint32 {
	return uint32(t.indexes[min(uint32(clientMSS), jumboMSS)])
}
