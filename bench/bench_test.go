package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/netseq/netseq/internal/tooling/gobench"
)

func BenchmarkNetseq(b *testing.B) { gobench.Run(b, append(CycleTable(), Interfaces()...)) }

func TestEveryCaseRunsAndHasAUniqueName(t *testing.T) {
	names := map[string]bool{}
	for _, g := range append(CycleTable(), Interfaces()...) {
		for _, c := range g.Cases {
			name := g.ID + "/" + c.Name
			assert.False(t, names[name] || strings.Contains(name, " "), name)
			names[name] = true
			if c.SkipReason == "" {
				assert.NoError(t, c.Run(1), name)
			}
		}
	}
}
