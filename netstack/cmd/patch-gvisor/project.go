package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A project is the workspace or module that contains the working directory.
type project struct {
	moduleDirs []string // of the main modules
	vendorDir  string
	subcommand string // of the go command, for vendoring: "mod" or "work"
}

var modFlag = regexp.MustCompile(`^(?:.*[\s'"])?--?mod=(\w+)`) // matches the last one, which takes effect

// loadProject returns an error if patching vendor wouldn't patch the project's build.
func loadProject(ctx context.Context) (project, error) {
	env, err := runGo(ctx, "env", "GOFLAGS", "GOWORK")
	if err != nil {
		return project{}, err
	}
	goFlags, workFile, _ := strings.Cut(env, "\n")
	if match := modFlag.FindStringSubmatch(goFlags); match != nil && match[1] != "vendor" {
		return project{}, fmt.Errorf("GOFLAGS has -mod=%s, so the go command ignores vendor: remove that flag, or patch a copy of gVisor by naming its directory", match[1])
	}

	// With -mod=readonly, this doesn't depend on the state of vendor.
	listing, err := runGo(ctx, "list", "-m", "-mod=readonly", "-f", "{{.Dir}}")
	if err != nil {
		return project{}, err
	} else if listing == "" {
		return project{}, errors.New("no go.mod in the working directory or its parents: run patch-gvisor in your module, or name gVisor's directory")
	}
	moduleDirs := strings.Split(listing, "\n")
	for _, dir := range moduleDirs {
		if hasLegacyCopy(dir) {
			return project{}, fmt.Errorf("%s still has netseq v0.3.0's copy of gVisor, or its replace directive. Run these commands there "+
				"(in a workspace, with \"go work vendor\"):\n\n%s", dir, legacyCopySteps)
		}
	}
	if workFile != "" && workFile != "off" {
		return project{moduleDirs, filepath.Join(filepath.Dir(workFile), "vendor"), "work"}, nil
	}
	return project{moduleDirs, filepath.Join(moduleDirs[0], "vendor"), "mod"}, nil
}

// legacyCopySteps are also in the changelog.
const legacyCopySteps = `perl -ni -e 'print unless m{=> \./patched-gvisor/}' go.mod
rm -rf patched-gvisor
go mod tidy
go mod vendor
go tool patch-gvisor`

var legacyReplace = regexp.MustCompile(`=> \./patched-gvisor/\S+-v\d`)

// hasLegacyCopy also checks go.mod, because a fresh checkout lacks a copy that Git ignores.
func hasLegacyCopy(moduleDir string) bool {
	stampFiles, _ := fs.Glob(os.DirFS(moduleDir), "patched-gvisor/*/patch-gvisor.txt")
	goMod, _ := os.ReadFile(filepath.Join(moduleDir, "go.mod"))
	return len(stampFiles) > 0 || legacyReplace.Match(goMod)
}

// runGo runs the go command in the working directory, to which paths in GOFLAGS
// are relative, and returns its output without the final line breaks.
func runGo(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s %s: %w\n%s", args[0], args[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimRight(string(stdout), "\n"), nil
}
