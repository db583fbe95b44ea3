package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A change writes or removes one file.
type change struct {
	path    string
	content []byte // nil removes the file
}

// A transaction applies changes, and records how to undo each one.
type transaction struct {
	rename  func(oldPath, newPath string) error // os.Rename, unless a test injects failures
	undoLog []func() error
}

func (tx *transaction) addUndo(undo func() error) { tx.undoLog = append(tx.undoLog, undo) }

// apply applies the changes in order. After an error, the caller must roll back.
func (tx *transaction) apply(changes []change) error {
	for _, c := range changes {
		for _, path := range []string{filepath.Dir(c.path), c.path} {
			// Check the mode, because the kernel lets root write regardless.
			if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 {
				return fmt.Errorf(`%s is read-only: if it was copied from the module cache, run "chmod -R u+w" on the copy`, path)
			}
		}
		previous, err := os.ReadFile(c.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := c.applyAtomically(tx.rename); err != nil {
			return err
		}
		tx.addUndo(func() error { return change{c.path, previous}.applyAtomically(os.Rename) })
	}
	return nil
}

// rollBack stops at the first error, so that the sentinel stays in a partly restored tree.
func (tx *transaction) rollBack() error {
	for _, undo := range slices.Backward(tx.undoLog) {
		if err := undo(); err != nil {
			return fmt.Errorf("rollback failed: %w", err)
		}
	}
	return nil
}

// applyAtomically never leaves a partly written file, and keeps an existing file's mode.
func (c change) applyAtomically(rename func(oldPath, newPath string) error) error {
	if c.content == nil {
		return os.Remove(c.path)
	}
	// The name is fixed, so that the next run reuses the file that a killed run left.
	tempPath := c.path + ".patch-gvisor-temp"
	temp, err := os.Create(tempPath)
	if err != nil {
		return err
	}
	defer os.Remove(tempPath)
	_, err = temp.Write(c.content)
	if info, statErr := os.Stat(c.path); statErr == nil {
		err = errors.Join(err, temp.Chmod(info.Mode()))
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return rename(tempPath, c.path)
}
