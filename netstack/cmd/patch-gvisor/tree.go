package main

import (
	"fmt"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// files maps paths to contents.
type files map[string][]byte

// A tree is a copy of gVisor on disk, with some files replaced, added or removed.
type tree struct {
	root       string
	modulePath string // gvisor.dev/gvisor, or a fork's module path
	overlay    files  // nil for a file that is removed
}

var positions = token.NewFileSet()

// openTree reads the module path from an import, since a vendored copy has no go.mod.
func openTree(root string) (tree, error) {
	t := tree{root: root}
	if err := checkLayout(t); err != nil {
		return tree{}, err
	}
	sources, err := t.parsePackage(tcpPackage)
	if err != nil {
		return tree{}, err
	}
	for _, f := range sources {
		for _, spec := range f.Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value)
			if module, ok := strings.CutSuffix(importPath, "/"+portsPackage); ok {
				return tree{root: root, modulePath: module}, nil
			}
		}
	}
	return tree{}, fmt.Errorf("%s is not gVisor: %s doesn't import %s", root, tcpPackage, portsPackage)
}

func (t tree) packageDir(pkg string) string { return filepath.Join(t.root, filepath.FromSlash(pkg)) }

// withOverlay returns t with extra added to its overlay.
func (t tree) withOverlay(extra files) tree {
	overlay := files{}
	maps.Copy(overlay, t.overlay)
	maps.Copy(overlay, extra)
	return tree{t.root, t.modulePath, overlay}
}

// readSources returns the packages' Go files for every platform, without their tests.
func (t tree) readSources(packages ...string) (files, error) {
	texts := files{}
	for _, pkg := range packages {
		entries, err := os.ReadDir(t.packageDir(pkg))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name := entry.Name()
			if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || name[0] == '.' || name[0] == '_' {
				continue
			}
			path := filepath.Join(t.packageDir(pkg), name)
			if texts[path], err = os.ReadFile(path); err != nil {
				return nil, err
			}
		}
		for path, text := range t.overlay {
			if text == nil {
				delete(texts, path)
			} else if filepath.Dir(path) == t.packageDir(pkg) {
				texts[path] = text
			}
		}
	}
	return texts, nil
}

// parsePackage returns the parsed sources of pkg, sorted by path.
func (t tree) parsePackage(pkg string) ([]*file, error) {
	texts, err := t.readSources(pkg)
	if err != nil {
		return nil, err
	}
	parsed := make([]*file, len(texts))
	for i, path := range slices.Sorted(maps.Keys(texts)) {
		if parsed[i], err = parseFile(positions, path, texts[path]); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}
