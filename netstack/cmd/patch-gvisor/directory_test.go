package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
)

func TestPatchesDirectory(t *testing.T) {
	root := writeTree(t, t.TempDir(), makeFakeGVisor(fork))
	path := filepath.Join(root, dialFile)
	require.NoError(t, os.Chmod(path, 0o660))
	before, err := os.Stat(path)
	require.NoError(t, err)

	assert.Contains(t, mustRunTool(t, currentPatcher, root), "patched "+path+"\n")
	assert.Contains(t, readFile(t, filepath.Join(root, tcpPackage, hooksFile)), `"example.com/Fork/stack/pkg/tcpip/ports"`)
	after, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, before.Mode(), after.Mode())
	assert.Equal(t, root+" is already patched\n", mustRunTool(t, currentPatcher, root))
}

// "git reset --hard" and "git checkout FILE" restore gVisor's files, and leave the untracked hooks.
func TestRepairsPatchAfterGitRestoredFiles(t *testing.T) {
	original := makeFakeGVisor(oldUpstream)
	expected := writeTree(t, t.TempDir(), original)
	mustRunTool(t, currentPatcher, expected)
	for name, c := range map[string]struct {
		firstPatcher patcher
		restored     snapshot
	}{
		"all files":              {currentPatcher, original},
		"one file":               {currentPatcher, snapshot{listenFile: original[listenFile]}},
		"all files, older hooks": {olderPatcher, original},
	} {
		t.Run(name, func(t *testing.T) {
			root := writeTree(t, t.TempDir(), original)
			mustRunTool(t, c.firstPatcher, root)
			writeTree(t, root, c.restored)
			assert.NotContains(t, mustRunTool(t, currentPatcher, root), "already patched")
			assert.Empty(t, listChanges(readTree(t, expected), readTree(t, root)))
		})
	}
}

func TestRefusesInvalidDirectory(t *testing.T) {
	for cause, corrupt := range map[string]func(t *testing.T, root string) error{
		"edited for other hooks": func(t *testing.T, root string) error {
			mustRunTool(t, newFakePatcher("netseq_new", "const revision = 1\n"), root)
			return nil
		},
		"whose hooks are missing: restore": func(t *testing.T, root string) error { // as after "git clean"
			mustRunTool(t, currentPatcher, root)
			return os.Remove(filepath.Join(root, portsPackage, hooksFile))
		},
		"would not compile: netseqISN redeclared": func(t *testing.T, root string) error {
			return os.WriteFile(filepath.Join(root, tcpPackage, "a.go"), []byte("package tcp\nvar netseqISN int"), 0o644)
		},
		"netseq.go exists, and patch-gvisor didn't generate it": func(t *testing.T, root string) error {
			return os.WriteFile(filepath.Join(root, tcpPackage, hooksFile), []byte("package tcp\n"), 0o644)
		},
		"dial.go is read-only": func(t *testing.T, root string) error { return os.Chmod(filepath.Join(root, dialFile), 0o444) },
		"patch the go branch": func(t *testing.T, root string) error {
			return os.Remove(filepath.Join(root, tcpPackage, generatedFile))
		},
		"doesn't import": func(t *testing.T, root string) error { return os.Remove(filepath.Join(root, tcpPackage, "tcp.go")) },
		"tcp is missing": func(t *testing.T, root string) error { return os.RemoveAll(filepath.Join(root, tcpPackage)) },
	} {
		t.Run(cause, func(t *testing.T) {
			root := writeTree(t, t.TempDir(), makeFakeGVisor(oldUpstream))
			require.NoError(t, corrupt(t, root))
			assertToolFails(t, currentPatcher, root, cause, root)
		})
	}
}

func TestKeepsUsersFileWithHookPrefix(t *testing.T) {
	root := writeTree(t, t.TempDir(), makeFakeGVisor(oldUpstream))
	path := filepath.Join(root, tcpPackage, "netseq_metrics.go")
	writeFile(t, path, "package tcp\n")
	mustRunTool(t, currentPatcher, root)
	assert.FileExists(t, path)
}

func TestRefusesModuleCache(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	cachedDir := m.mustRunGo("list", "-m", "-f", "{{.Dir}}", oldUpstream.path)
	assertToolFails(t, currentPatcher, cachedDir, "module cache", cachedDir)

	// A copy may have the same base name.
	mustRunTool(t, currentPatcher, writeTree(t, filepath.Base(cachedDir), makeFakeGVisor(oldUpstream)))

	testkit.RequireCapability(t, "symlinks", os.Symlink(cachedDir, "link"))
	assertToolFails(t, currentPatcher, cachedDir, "module cache", "link")
}
