package main

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strconv"
)

// gVisor's licence requires a notice in each modified file.
const (
	noticePrefix = "// Changed by netseq's patch-gvisor"
	notice       = noticePrefix + ": see " + hooksFile + ".\n\n"
)

// isEdited reports whether any release of patch-gvisor has edited one of gVisor's files.
func isEdited(text []byte) bool { return bytes.Contains(text, []byte(noticePrefix)) }

// A file is Go source with its pending edits. Edits splice the text, not the
// syntax tree, so that every comment keeps its position.
type file struct {
	*ast.File
	path  string
	text  []byte
	edits []edit
}

type edit struct {
	from, to int // byte offsets in the text
	text     string
}

func parseFile(positions *token.FileSet, path string, text []byte) (*file, error) {
	syntax, err := parser.ParseFile(positions, path, text, parser.ParseComments|parser.SkipObjectResolution)
	return &file{File: syntax, path: path, text: text}, err
}

func (f *file) replace(from, to token.Pos, text string) {
	f.edits = append(f.edits, edit{int(from - f.FileStart), int(to - f.FileStart), text})
}

// unwrap replaces outer with inner, which it contains.
func (f *file) unwrap(outer, inner ast.Node) {
	f.replace(outer.Pos(), inner.Pos(), "")
	f.replace(inner.End(), outer.End(), "")
}

// delete removes a declaration and its comment, which may be nil.
func (f *file) delete(comment *ast.CommentGroup, n ast.Node) {
	from := n.Pos()
	if comment != nil {
		from = comment.Pos()
	}
	f.replace(from, n.End(), "")
}

// render returns the new text, formatted, and without the imports that the edits left unused.
func (f *file) render() ([]byte, error) {
	next, err := f.applyEdits()
	if err != nil {
		return nil, err
	}
	for _, spec := range next.Imports {
		if name := getImportName(spec); f.usesPackage(name) && !next.usesPackage(name) {
			next.deleteLine(spec)
		}
	}
	if next, err = next.applyEdits(); err != nil {
		return nil, err
	}
	text, err := format.Source(next.text)
	return append([]byte(notice), text...), err
}

func (f *file) applyEdits() (*file, error) {
	slices.SortStableFunc(f.edits, func(a, b edit) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var text []byte
	copiedLength := 0
	for _, e := range f.edits {
		if e.from < copiedLength {
			return nil, fmt.Errorf("%s: two edits overlap at %q", f.path, f.text[e.from:e.to])
		}
		text = append(append(text, f.text[copiedLength:e.from]...), e.text...)
		copiedLength = e.to
	}
	return parseFile(token.NewFileSet(), f.path, append(text, f.text[copiedLength:]...))
}

// deleteLine also deletes the line break, since a blank line would split a group of imports.
func (f *file) deleteLine(n ast.Node) {
	rest := f.text[n.End()-f.FileStart:]
	f.replace(n.Pos(), n.End()+token.Pos(bytes.IndexByte(rest, '\n')+1), "")
}

func getImportName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	importPath, _ := strconv.Unquote(spec.Path.Value)
	return path.Base(importPath)
}

func (f *file) usesPackage(packageName string) bool {
	for n := range ast.Preorder(f.File) {
		if s, ok := n.(*ast.SelectorExpr); ok {
			if x, ok := s.X.(*ast.Ident); ok && x.Name == packageName {
				return true
			}
		}
	}
	return false
}
