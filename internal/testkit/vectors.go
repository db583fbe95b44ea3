package testkit

import (
	"encoding/csv"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/secureseq"
)

// A Vector is one row of known answers.
type Vector struct {
	Flow
	t      *testing.T
	Fields map[string]string
}

// ReadVectors reads a file in the module's testdata, which must have rowCount rows.
func ReadVectors(t *testing.T, name string, rowCount int) (vectors []Vector) {
	var f *os.File
	var err error
	for _, root := range []string{"..", "../.."} {
		if f, err = os.Open(filepath.Join(root, "testdata", name)); err == nil {
			break
		}
	}
	require.NoError(t, err)
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 1+rowCount)

	for _, record := range records[1:] {
		v := Vector{t: t, Fields: map[string]string{}}
		for i, column := range records[0] {
			v.Fields[column] = record[i]
		}
		v.Flow = Flow{Local: netip.MustParseAddrPort(v.Fields["local"]), Remote: netip.MustParseAddrPort(v.Fields["remote"])}
		vectors = append(vectors, v)
	}
	return vectors
}

// Uint returns a decimal column.
func (v Vector) Uint(column string) uint64 {
	n, err := strconv.ParseUint(v.Fields[column], 10, 64)
	require.NoError(v.t, err)
	return n
}

// Hex returns a hexadecimal column.
func (v Vector) Hex(column string) []byte {
	b, err := hex.DecodeString(v.Fields[column])
	require.NoError(v.t, err)
	return b
}

// ExpectedNumbers returns the row's numbers.
func (v Vector) ExpectedNumbers() Numbers {
	isn := secureseq.ISN{Seq: uint32(v.Uint("tcp_seq")), TSOffset: uint32(v.Uint("ts_offset"))}
	return Numbers{ISN: isn, DCCP: v.Uint("dccp_seq"), PortOffset: v.Uint("port_offset")}
}
