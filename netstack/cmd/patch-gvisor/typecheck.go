package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/types"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// findNewTypeError detects any use of a replaced declaration that the rules missed.
func findNewTypeError(before, after tree) error {
	existingErrors := before.listTypeErrors()
	for _, e := range after.listTypeErrors() {
		if !slices.Contains(existingErrors, e) {
			return fmt.Errorf("once patched, %s would not compile: %s", e.file, e.message)
		}
	}
	return nil
}

// isBuiltOnLinux reports whether f is built for linux/amd64. Every host checks that
// platform, so that the result doesn't depend on the host.
func isBuiltOnLinux(f *file) bool {
	linux := build.Context{GOOS: "linux", GOARCH: "amd64", Compiler: "gc", ReleaseTags: build.Default.ReleaseTags}
	linux.OpenFile = func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(f.text)), nil }
	built, _ := linux.MatchFile(filepath.Split(f.path))
	return built
}

// A typeError has no line number, which the patch would change.
type typeError struct{ file, message string }

// listTypeErrors checks the two packages that the patch changes. It needs neither a
// module nor the go command, because it reads only gVisor's own packages. Other
// imports fail, so even a valid tree has errors, and only new errors are significant.
func (t tree) listTypeErrors() []typeError {
	importer := treeImporter{tree: t, packages: map[string]*types.Package{}}
	importer.Import(t.modulePath + "/" + tcpPackage) // package tcp imports package ports
	return importer.errors
}

// A treeImporter is the [types.Importer] for a tree.
type treeImporter struct {
	tree
	packages map[string]*types.Package // nil while being checked
	errors   []typeError
}

func (importer *treeImporter) Import(importPath string) (*types.Package, error) {
	pkg, inTree := strings.CutPrefix(importPath, importer.modulePath+"/")
	if p, seen := importer.packages[pkg]; p != nil {
		return p, nil
	} else if seen || !inTree {
		return nil, errImportSkipped
	}
	importer.packages[pkg] = nil
	sources, err := importer.parsePackage(pkg)
	if err != nil {
		return nil, err
	}
	var syntax []*ast.File
	for _, f := range sources {
		if isBuiltOnLinux(f) {
			syntax = append(syntax, f.File)
		}
	}
	isPatched := pkg == tcpPackage || pkg == portsPackage
	config := types.Config{Importer: importer, IgnoreFuncBodies: !isPatched, Error: func(err error) {
		if e := err.(types.Error); isPatched && !strings.Contains(e.Msg, errImportSkipped.Error()) {
			importer.errors = append(importer.errors, typeError{positions.File(e.Pos).Name(), e.Msg})
		}
	}}
	importer.packages[pkg], _ = config.Check(importPath, positions, syntax, nil)
	return importer.packages[pkg], nil
}

var errImportSkipped = errors.New("import skipped")
