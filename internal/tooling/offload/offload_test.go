package offload

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// RFC 9562, appendix A.2.
func TestUUIDExample(t *testing.T) {
	if algMD5.isForbidden() {
		t.Skip("FIPS mode forbids MD5")
	}
	uuid := toUUID(algMD5.digest(nil, slices.Concat(dnsNamespace, []byte("www.example.com"))))
	assert.Equal(t, "5df418813aed351588a72f4a814cf09e", fmt.Sprintf("%x", uuid))
}

func countOpenDescriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd") // none where there is no /proc
	return len(entries)
}

// Each case compares its digests with Go's, so running them all is the check.
func TestEveryCaseMatchesGoAndLeaksNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	warm, err := os.CreateTemp(t.TempDir(), "") // starts the runtime's poller, which keeps descriptors
	require.NoError(t, err)
	require.NoError(t, warm.Close())
	before := countOpenDescriptors()

	s, err := NewStudy()
	require.NoError(t, err)
	remaining, _ := os.ReadDir(temp)
	assert.Empty(t, remaining, "Ctrl-C would leave these")
	kernelCases := 0
	for _, g := range s.Groups {
		assert.Greater(t, len(g.Cases), 1, "%s has only a baseline", g.ID)
		for _, c := range g.Cases {
			calls := 1
			if c.ItemCount < 1<<20 {
				calls = 64
			}
			require.NoError(t, c.Run(calls), "%s/%s", g.ID, c.Name)
			kernelCases += strings.Count(c.Name, "af_alg")
		}
	}
	switch len(s.sockets) {
	case 0:
		assert.Zero(t, kernelCases)
		assert.Contains(t, strings.Join(s.Notes, " "), "AF_ALG")
	case len(algorithms):
		assert.Equal(t, 3*2+2*3+4*11+2*2, kernelCases)
	}
	require.NoError(t, s.Close())
	assert.Equal(t, before, countOpenDescriptors())
}

func TestMismatchIsAnError(t *testing.T) {
	c := newCheckedCase("", [][]byte{[]byte("expected")}, func(out []byte, _ int) ([]byte, error) { return append(out, "received"...), nil })
	assert.ErrorContains(t, c.Run(1), "digest mismatch")
}

func TestDescribeCrossovers(t *testing.T) {
	newTable := func(name string, speedUps ...float64) measure.Table {
		t := measure.Table{ID: bufferTable + name}
		for i, speedUp := range speedUps {
			size := formatSize(1024 << i)
			t.Rows = append(t.Rows, measure.Row{Name: size + "/" + inProcess, SpeedUp: 1}, measure.Row{Name: size + "/" + reusedSocket, SpeedUp: speedUp})
		}
		return t
	}
	r := &measure.Result{Tables: []measure.Table{newTable("md5", 0.1, 1.1, 0.9), newTable("sha1", 1.1, 0.9, 1.2, 1.3), newTable("sha256")}}
	assert.Equal(t, []string{"The kernel wins at md5: never.", "The kernel wins at sha1: from 4KiB."}, DescribeCrossovers(r))
}
