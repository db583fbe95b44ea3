package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// The patch adds files to two packages, and edits only the first.
const (
	tcpPackage   = "pkg/tcpip/transport/tcp"
	portsPackage = "pkg/tcpip/ports"
)

var patchedPackages = []string{tcpPackage, portsPackage}

// A patcher defines a patch. Tests have small ones, for fake gVisor modules.
type patcher struct {
	templates    fs.FS                     // hooks/PACKAGE/NAME.txt becomes NAME.go in that package
	redirect     func(*file) error         // records the edits for an unedited file of package tcp
	checkMatched func(edited []byte) error // checks that every rule has matched in package tcp
}

var netseqPatcher = patcher{hookTemplates, redirect, checkMatched}

// The sentinel exists while other files change, so a tree that a killed run has left doesn't compile.
const (
	sentinelFile    = "netseq_interrupted.go"
	sentinelContent = "package tcp\n\nvar _ = patch_gvisor_was_interrupted\n"
)

var errIncompatiblePatch = errors.New("has files that were edited for other hooks, or whose hooks are missing")

// planChanges returns the changes that complete the patch of the gVisor in root,
// and none if the patch is complete. It writes nothing.
//
// Hooks alone don't prove that gVisor is patched, since Git can restore its files
// and leave the untracked hooks. So every unedited file is examined in every run.
func (p patcher) planChanges(root string) ([]change, error) {
	current, err := openTree(root)
	if err != nil {
		return nil, err
	}
	hooks, err := p.renderHooks(current)
	if err != nil {
		return nil, err
	}
	existingHooks, hasEdits, err := scanExistingPatch(current, hooks)
	if err != nil {
		return nil, err
	}
	hooksMatch := maps.EqualFunc(existingHooks, hooks, haveSameTokens)
	if hasEdits && !hooksMatch {
		return nil, fmt.Errorf("%s %w", root, errIncompatiblePatch)
	}

	sentinelPath := filepath.Join(current.packageDir(tcpPackage), sentinelFile)
	removals := files{sentinelPath: nil}
	for path := range existingHooks {
		removals[path] = nil
	}
	before := current.withOverlay(removals)
	edited, err := p.editSources(before)
	withHooks := before.withOverlay(hooks)
	if err == nil {
		err = findNewTypeError(before, withHooks.withOverlay(edited))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a gVisor that this version recognises: %w", root, err)
	}
	if hooksMatch && len(edited) == 0 && isMissing(sentinelPath) {
		return nil, nil
	}

	// The hooks precede the edits, so that the next run can resume a killed one.
	changes := []change{{sentinelPath, []byte(sentinelContent)}}
	for _, group := range []files{withHooks.overlay, edited} {
		for _, path := range slices.Sorted(maps.Keys(group)) {
			if path != sentinelPath {
				changes = append(changes, change{path, group[path]})
			}
		}
	}
	return append(changes, change{sentinelPath, nil}), nil
}

// scanExistingPatch returns the hooks that any release has added to t, and whether
// any of gVisor's files is edited. It fails if newHooks would overwrite another file.
func scanExistingPatch(t tree, newHooks files) (hooks files, hasEdits bool, err error) {
	sources, err := t.readSources(patchedPackages...)
	hooks = files{}
	for path, text := range sources {
		if isHook(path, text) {
			hooks[path] = text
		} else if newHooks[path] != nil {
			return nil, false, fmt.Errorf("%s exists, and patch-gvisor didn't generate it: rename that file", path)
		}
		hasEdits = hasEdits || isEdited(text)
	}
	return hooks, hasEdits, err
}

// editSources returns the new text of each file of package tcp that still needs edits.
func (p patcher) editSources(t tree) (files, error) {
	sources, err := t.parsePackage(tcpPackage)
	if err != nil {
		return nil, err
	}
	edited := files{}
	var texts [][]byte
	for _, f := range sources {
		text := f.text
		if !isEdited(text) {
			if err := p.redirect(f); err != nil {
				return nil, err
			}
		}
		if len(f.edits) > 0 {
			if text, err = f.render(); err != nil {
				return nil, err
			}
			edited[f.path] = text
		}
		texts = append(texts, text)
	}
	return edited, p.checkMatched(bytes.Join(texts, nil))
}
