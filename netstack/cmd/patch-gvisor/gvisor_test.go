package main

import (
	"bytes"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
)

// These tests work on copies of the gVisor that the interop module requires, and
// skip unless "go -C interop mod download" has fetched it. They edit it by
// identifier. .ci/gvisor builds and runs the patched result.

var listGVisorDirs = sync.OnceValues(func() ([]byte, error) {
	const template = `{{with .Module}}{{if eq .Path "gvisor.dev/gvisor"}}{{.Dir}}{{"\n"}}{{$.Dir}}{{end}}{{end}}`
	var stderr bytes.Buffer
	list := exec.Command("go", "-C", "../../../interop", "list", "-deps", "-f", template, gvisorModule+tcpPackage)
	list.Env, list.Stderr = append(os.Environ(), "GOPROXY=off"), &stderr
	out, err := list.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return out, err
})

// findCachedGVisor returns gVisor's root in the module cache, and the directories that TCP needs.
func findCachedGVisor(t *testing.T) (root string, dirs []string) {
	out, err := listGVisorDirs()
	testkit.RequireCapability(t, "gvisor", err)
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	return lines[0], slices.DeleteFunc(lines[1:], func(dir string) bool { return dir == lines[0] })
}

// vendorGVisor copies the files that "go mod vendor" would into a new directory.
func vendorGVisor(t *testing.T) (root string) {
	root = t.TempDir()
	cachedRoot, dirs := findCachedGVisor(t)
	for _, dir := range dirs {
		targetDir := filepath.Join(root, strings.TrimPrefix(dir, cachedRoot))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, entry := range entries {
			if !entry.IsDir() {
				writeFile(t, filepath.Join(targetDir, entry.Name()), readFile(t, filepath.Join(dir, entry.Name())))
			}
		}
	}
	return root
}

func replaceInPackage(t *testing.T, root, pkg, oldText, newText string) {
	dir := filepath.Join(root, pkg)
	for name, source := range readTree(t, dir) {
		writeFile(t, filepath.Join(dir, name), strings.ReplaceAll(source, oldText, newText))
	}
}

func mustPatch(t *testing.T, root string) (stdout string) { return mustRunTool(t, netseqPatcher, root) }

func assertRefused(t *testing.T, root, cause string) {
	assertToolFails(t, netseqPatcher, root, cause, root)
}

func TestPatchesOnce(t *testing.T) {
	root := vendorGVisor(t)
	before := readTree(t, root)
	stdout := mustPatch(t, root)
	after := readTree(t, root)

	// The generated code is unchanged, so checkpoints keep their format.
	require.Contains(t, listChanges(before, after), tcpPackage+"/"+hooksFile)
	for _, path := range listChanges(before, after) {
		assert.NotContains(t, path, "autogen")
		assert.Contains(t, stdout, filepath.Join(root, path))
		text := after[path]
		formatted, err := format.Source([]byte(text))
		require.NoError(t, err)
		assert.True(t, text == string(formatted), "%s isn't formatted", path)

		header, _, _ := strings.Cut(text, "\npackage ")
		assert.Contains(t, header, "netseq's patch-gvisor", path)
		licence, _, _ := strings.Cut(before[path], "\npackage ")
		assert.True(t, strings.Contains(text, licence), "%s lost its licence", path)
	}

	assert.Equal(t, root+" is already patched\n", mustPatch(t, root))
	assert.Empty(t, listChanges(after, readTree(t, root)))
}

func TestRepairsEachRestoredFile(t *testing.T) {
	root := vendorGVisor(t)
	original := readTree(t, root)
	mustPatch(t, root)
	expected := readTree(t, root)
	for _, path := range listChanges(original, expected) {
		if text, existed := original[path]; existed {
			writeFile(t, filepath.Join(root, path), text)
			mustPatch(t, root)
			require.Empty(t, listChanges(expected, readTree(t, root)), "after restoring %s", path)
		}
	}
}

func TestHooksImportForkModulePath(t *testing.T) {
	root := vendorGVisor(t)
	replaceInPackage(t, root, "pkg", gvisorModule, "example.com/fork/")
	mustPatch(t, root)
	hooks := readFile(t, filepath.Join(root, tcpPackage, hooksFile))
	assert.Contains(t, hooks, `"example.com/fork/pkg/tcpip"`)
	assert.NotContains(t, hooks, gvisorModule)
}

func TestToleratesUnrelatedChanges(t *testing.T) {
	expectedLineCount := strings.Count(mustPatch(t, vendorGVisor(t)), "\n")
	for name, change := range map[string]func(t *testing.T, root string){
		"a file is renamed": func(t *testing.T, root string) {
			dir := filepath.Join(root, tcpPackage)
			require.NoError(t, os.Rename(filepath.Join(dir, "accept.go"), filepath.Join(dir, "listen.go")))
		},
		"a variable is renamed": func(t *testing.T, root string) { replaceInPackage(t, root, tcpPackage, "ctx", "c") },
		"CRLF":                  func(t *testing.T, root string) { replaceInPackage(t, root, tcpPackage, "\n", "\r\n") },
		"a byte order mark": func(t *testing.T, root string) {
			path := filepath.Join(root, tcpPackage, "accept.go")
			writeFile(t, path, "\uFEFF"+readFile(t, path))
		},
		"tests and editors' files": func(t *testing.T, root string) {
			writeFile(t, filepath.Join(root, tcpPackage, "a_test.go"), "package other_test\n")
			writeFile(t, filepath.Join(root, tcpPackage, "._accept.go"), "\x00\x05")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := vendorGVisor(t)
			change(t, root)
			assert.Equal(t, expectedLineCount, strings.Count(mustPatch(t, root), "\n"))

			replaceInPackage(t, root, portsPackage, "\n", "\r\n") // as in a Git checkout on Windows
			assert.Contains(t, mustPatch(t, root), "already patched")
		})
	}
}

func TestRefusesUnrecognisedSource(t *testing.T) {
	replaceText := func(pkg, oldText, newText string) func(*testing.T, string) {
		return func(t *testing.T, root string) { replaceInPackage(t, root, pkg, oldText, newText) }
	}
	addFile := func(source string) func(*testing.T, string) {
		return func(t *testing.T, root string) {
			writeFile(t, filepath.Join(root, tcpPackage, "new.go"), "package tcp\n"+source)
		}
	}
	for _, c := range []struct {
		cause  string
		change func(t *testing.T, root string)
	}{
		{"never calls generateSecureISN", replaceText(tcpPackage, "generateSecureISN", "firstNumber")},
		{"never calls PickEphemeralPort", replaceText(tcpPackage, "PickEphemeralPort", "AnyPort")},
		{"never calls ReservePort", replaceText(tcpPackage, "bindLocked", "attach")},
		{"generateSecureISN is called in an unknown form", replaceText(tcpPackage, "seqnumSecret", "secret")},
		{"createCookie is called in an unknown form", replaceText(tcpPackage, "encodeMSS", "pack")},
		{"new.go:2:23: PickEphemeralPort is called in an unknown form", addFile("func f(p *protocol) { p.stack.PickEphemeralPort(nil, nil) }")},
		{"new.go would not compile: undefined: mssTable", addFile("var n = len(mssTable)")},
		{"reserveSpecificPortLocked", replaceText(portsPackage, "reserveSpecificPortLocked", "claim")},
		{"would not compile: cannot convert", replaceText(tcpPackage, "mssTable", "sizes")},
		{"new.go:2:6: expected", addFile("func }")},
		{"new_windows.go:2:23: PickEphemeralPort is called in an unknown form", func(t *testing.T, root string) {
			writeFile(t, filepath.Join(root, tcpPackage, "new_windows.go"), "package tcp\nfunc f(p *protocol) { p.stack.PickEphemeralPort(nil, nil) }")
		}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			root := vendorGVisor(t)
			c.change(t, root)
			assertRefused(t, root, c.cause)
		})
	}
}
