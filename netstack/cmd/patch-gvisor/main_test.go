package main

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func writeFile(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// A snapshot maps the relative path of each file in a directory tree to its text.
type snapshot map[string]string

func readTree(t *testing.T, root string) snapshot {
	texts := snapshot{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			texts[path] = readFile(t, filepath.Join(root, path))
		}
		return err
	}))
	return texts
}

// writeTree returns root.
func writeTree(t *testing.T, root string, texts snapshot) string {
	for path, text := range texts {
		writeFile(t, filepath.Join(root, path), text)
	}
	return root
}

// listChanges lists the files that differ. Comparing the snapshots would print megabytes.
func listChanges(before, after snapshot) []string {
	union := maps.Clone(before)
	maps.Copy(union, after)
	maps.DeleteFunc(union, func(path, _ string) bool {
		oldText, existed := before[path]
		newText, exists := after[path]
		return existed == exists && oldText == newText
	})
	return slices.Sorted(maps.Keys(union))
}

func runTool(t *testing.T, p patcher, args ...string) (exitCode int, stdout, stderr string) {
	var stdoutBuffer, stderrBuffer bytes.Buffer
	exitCode = p.run(t.Context(), &transaction{rename: os.Rename}, args, &stdoutBuffer, &stderrBuffer)
	return exitCode, stdoutBuffer.String(), stderrBuffer.String()
}

func mustRunTool(t *testing.T, p patcher, args ...string) (stdout string) {
	t.Helper()
	exitCode, stdout, stderr := runTool(t, p, args...)
	require.Zero(t, exitCode, stderr)
	return stdout
}

// assertToolFails expects a run to print cause, and to change nothing under root.
func assertToolFails(t *testing.T, p patcher, root, cause string, args ...string) {
	t.Helper()
	before, lackedVendor := readTree(t, root), isMissing(filepath.Join(root, "vendor"))
	exitCode, stdout, stderr := runTool(t, p, args...)
	assert.Equal(t, 1, exitCode)
	assert.Empty(t, stdout)
	stderr = strings.ReplaceAll(stderr, root, "ROOT") // root contains the test's name, which may contain cause
	assert.Contains(t, filepath.ToSlash(stderr), filepath.ToSlash(cause))
	assert.Empty(t, listChanges(before, readTree(t, root)))
	assert.Equal(t, lackedVendor, isMissing(filepath.Join(root, "vendor")))
}

func TestArguments(t *testing.T) {
	missingDir := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		args     []string
		exitCode int
		stderr   string
	}{
		{[]string{""}, 2, usage},
		{[]string{"a", "b"}, 2, usage},
		{[]string{"-x"}, 2, usage},
		{[]string{"-h"}, 0, usage},
		{[]string{missingDir}, 1, missingDir},
	} {
		exitCode, stdout, stderr := runTool(t, netseqPatcher, c.args...)
		assert.Equal(t, c.exitCode, exitCode, c.args)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, c.stderr)
	}
}
