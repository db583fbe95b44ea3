package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// patchVendor patches every gVisor in the project's vendor directory, which it
// creates if there is none, and returns the lines to print.
func (p patcher) patchVendor(ctx context.Context, tx *transaction) (report []string, err error) {
	project, err := loadProject(ctx)
	if err != nil {
		return nil, err
	}
	for _, dir := range project.moduleDirs {
		if !isMissing(filepath.Join(dir, tcpPackage, generatedFile)) {
			if changes, err := p.planChanges(dir); err != nil || len(changes) > 0 {
				return nil, fmt.Errorf(`gVisor in %s is a main module, which is never vendored: run "go tool patch-gvisor %[1]s"`, dir)
			}
		}
	}
	refresh := fmt.Sprintf(`"go %s vendor && go tool patch-gvisor"`, project.subcommand)

	// Vendoring deletes the existing directory, which may hold the user's edits.
	if isMissing(project.vendorDir) {
		tx.addUndo(func() error { return os.RemoveAll(project.vendorDir) })
		if _, err := runGo(ctx, project.subcommand, "vendor"); err != nil {
			return nil, err
		}
		report = append(report, "created "+project.vendorDir, "Run "+refresh+" after each change of dependencies or gVisor imports.")
	}

	modulePaths, err := listVendoredGVisors(project.vendorDir)
	if err != nil {
		return nil, fmt.Errorf("%w: run %s", err, refresh)
	} else if len(modulePaths) == 0 {
		return nil, fmt.Errorf("no vendored package of %s imports gVisor's %s: add the source files that do, and run %s, or name gVisor's directory",
			filepath.Dir(project.vendorDir), tcpPackage, refresh)
	}
	for _, modulePath := range modulePaths {
		root := filepath.Join(project.vendorDir, modulePath)
		changes, err := p.planChanges(root)
		if errors.Is(err, errIncompatiblePatch) {
			return nil, fmt.Errorf("%w: run %s; if a fork or a replace directive supplies that patch, revert it there first", err, refresh)
		} else if err != nil {
			return nil, err
		}
		if err := tx.apply(changes); err != nil {
			return nil, err
		}
		if err := checkBuildUses(ctx, modulePath+"/"+tcpPackage, filepath.Join(root, tcpPackage)); err != nil {
			return nil, fmt.Errorf("the build can't use %s: check that go.mod requires netseq, and run %s: %w", root, refresh, err)
		}
		if len(changes) == 0 {
			report = append(report, "vendor/"+modulePath+" is already patched")
		} else {
			report = append(report, "patched vendor/"+modulePath)
		}
	}
	return report, nil
}

// listVendoredGVisors returns the modules whose package tcp is imported, for any platform and with any build tags.
func listVendoredGVisors(vendorDir string) (modulePaths []string, err error) {
	manifest, err := os.ReadFile(filepath.Join(vendorDir, "modules.txt"))
	for line := range strings.Lines(string(manifest)) {
		if modulePath, ok := strings.CutSuffix(strings.TrimSpace(line), "/"+tcpPackage); ok && !strings.HasPrefix(line, "#") {
			modulePaths = append(modulePaths, modulePath)
		}
	}
	return modulePaths, err
}

// checkBuildUses returns an error unless the go command loads importPath from
// expectedDir, and resolves all of its imports, including those of the hooks.
func checkBuildUses(ctx context.Context, importPath, expectedDir string) error {
	dir, err := runGo(ctx, "list", "-deps", "-f", "{{if not .DepOnly}}{{.Dir}}{{end}}", importPath)
	if err == nil && dir != expectedDir {
		return fmt.Errorf("the go command ignores vendor, and loads %s from %s", importPath, dir)
	}
	return err
}
