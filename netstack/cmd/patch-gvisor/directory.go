package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// patchDirectory patches the gVisor in root, and returns the lines to print.
func (p patcher) patchDirectory(tx *transaction, root string) (report []string, err error) {
	if isInModuleCache(filepath.Join(root, tcpPackage)) {
		return nil, fmt.Errorf("%s is in the module cache, which all your builds share: run patch-gvisor in your module, with no argument", root)
	}
	changes, err := p.planChanges(root)
	if errors.Is(err, errIncompatiblePatch) {
		return nil, fmt.Errorf(`%w: restore the unpatched %s and %s, for example with Git, and run patch-gvisor again`, err, tcpPackage, portsPackage)
	} else if err != nil {
		return nil, err
	} else if len(changes) == 0 {
		return []string{root + " is already patched"}, nil
	}
	for _, c := range changes {
		if c.content != nil && filepath.Base(c.path) != sentinelFile {
			report = append(report, "patched "+c.path)
		}
	}
	slices.Sort(report)
	return report, tx.apply(changes)
}

// checkLayout returns an error unless t has the layout of a gVisor that Go can build.
func checkLayout(t tree) error {
	if _, err := os.Stat(t.root); err != nil {
		return err
	}
	for _, pkg := range patchedPackages {
		if isMissing(t.packageDir(pkg)) {
			return fmt.Errorf("%s is not the root of gVisor, or of a vendored copy that includes TCP: %s is missing", t.root, pkg)
		}
	}
	if isMissing(filepath.Join(t.packageDir(tcpPackage), generatedFile)) {
		return fmt.Errorf("%s has no %s, so it looks like gVisor's Bazel sources: patch the go branch", t.root, generatedFile)
	}
	return nil
}

// generatedFile exists only in gVisor's go branch.
const generatedFile = "tcp_state_autogen.go"

// isMissing doesn't follow a final symbolic link, so a dangling one counts as present.
func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// isInModuleCache recognises a module cache by its layout. Permissions don't stop
// root, and GOMODCACHE may have named another cache when this one was filled.
func isInModuleCache(dir string) bool {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	hasVersion := false
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cache", "download")); hasVersion && err == nil {
			return true
		}
		hasVersion = hasVersion || strings.Contains(filepath.Base(dir), "@v")
	}
	return false
}
