package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errInjected = errors.New("injected failure")

// newFailingTransaction returns a transaction that calls fail once it has renamed renameCount files.
func newFailingTransaction(renameCount int, fail func() error) *transaction {
	return &transaction{rename: func(oldPath, newPath string) error {
		if renameCount--; renameCount < 0 {
			return fail()
		}
		return os.Rename(oldPath, newPath)
	}}
}

// renamesPerGVisor counts the sentinel, three hooks and two edited files.
const renamesPerGVisor = 6

func TestFailedRunChangesNothing(t *testing.T) {
	for name, setUp := range map[string]func(m testModule){
		"without vendor": func(testModule) {},
		"with vendor":    func(m testModule) { m.mustRunGo("mod", "vendor") },
		"with stale hooks": func(m testModule) {
			m.mustRunGo("mod", "vendor")
			unpatched := m.takeSnapshot()
			mustRunTool(m.T, olderPatcher)
			writeTree(m.T, m.root, unpatched)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTestModule(t, oldUpstream, fork)
			setUp(m)
			before, lackedVendor := m.takeSnapshot(), isMissing("vendor")
			for renameCount := range 2 * renamesPerGVisor {
				tx := newFailingTransaction(renameCount, func() error { return errInjected })
				require.Equal(t, 1, currentPatcher.run(t.Context(), tx, nil, io.Discard, io.Discard))
				require.Empty(t, listChanges(before, m.takeSnapshot()), "after %d renames", renameCount)
				require.Equal(t, lackedVendor, isMissing("vendor"))
			}
			m.mustPatch()
		})
	}
}

func TestKilledRunFailsTheBuildUntilResumed(t *testing.T) {
	m := newTestModule(t)
	expected := writeTree(t, t.TempDir(), makeFakeGVisor(oldUpstream))
	mustRunTool(t, currentPatcher, expected)
	sentinelPath := filepath.Join(tcpPackage, sentinelFile)

	for renameCount := 1; renameCount <= renamesPerGVisor; renameCount++ {
		t.Chdir(writeTree(t, t.TempDir(), makeFakeGVisor(oldUpstream)))
		var killedState snapshot
		tx := newFailingTransaction(renameCount, func() error {
			killedState = readTree(t, ".") // includes the temporary file
			return errInjected
		})
		if _, err := currentPatcher.patchDirectory(tx, "."); err == nil {
			require.Equal(t, renamesPerGVisor, renameCount)
			writeFile(t, sentinelPath, sentinelContent) // killed just before its removal
		}
		writeTree(t, ".", killedState)

		assert.ErrorContains(t, m.buildAll(), "patch_gvisor_was_interrupted", "after %d renames", renameCount)
		mustRunTool(t, currentPatcher, ".")
		assert.Empty(t, listChanges(readTree(t, expected), readTree(t, ".")), "after %d renames", renameCount)
	}
}
