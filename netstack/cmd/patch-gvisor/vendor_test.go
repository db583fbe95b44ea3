package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
)

const refreshCommand = `"go mod vendor && go tool patch-gvisor"`

func TestCreatesVendor(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	require.ErrorContains(t, m.buildAll(), "undefined: tcp.PatchedByNetseq")

	t.Chdir("p0")
	assert.Equal(t, "created "+filepath.Join(m.root, "vendor")+"\n"+
		"Run "+refreshCommand+" after each change of dependencies or gVisor imports.\n"+
		"patched "+vendoredGVisor+"\n"+markerAdvice, m.mustPatch())
	t.Chdir(m.root)
	assert.Contains(t, readFile(t, vendoredGVisor+"/"+dialFile), "netseqISN()")
	m.mustRunGo("mod", "tidy", "-diff")
}

func TestPatchesExistingVendorOffline(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.mustRunGo("mod", "vendor")
	writeFile(t, vendoredGVisor+"/"+dialFile, readFile(t, vendoredGVisor+"/"+dialFile)+"\n// The user's edit.\n")
	before := readTree(t, vendoredGVisor)
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	assert.Equal(t, "patched "+vendoredGVisor+"\n"+markerAdvice, m.mustPatch())
	assert.Equal(t, []string{
		portsPackage + "/netseq.go", dialFile, listenFile, tcpPackage + "/netseq.go", tcpPackage + "/netseq_new.go",
	}, listChanges(before, readTree(t, vendoredGVisor)))
	assert.Contains(t, readFile(t, vendoredGVisor+"/"+dialFile), "The user's edit")
}

func TestAcceptsCheckoutWithCRLF(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.mustPatch()
	for path, text := range m.takeSnapshot() {
		writeFile(t, path, strings.ReplaceAll(text, "\n", "\r\n"))
	}
	assert.Equal(t, vendoredGVisor+" is already patched\n", m.mustPatch())
}

func TestUpgradeAndDowngrade(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.mustPatch()
	for _, gvisor := range []moduleVersion{newUpstream, oldUpstream} {
		m.switchVersion(gvisor)
		m.assertRefused("inconsistent vendoring")
		m.mustRunGo("mod", "vendor")
		require.ErrorContains(t, m.buildAll(), "undefined: tcp.PatchedByNetseq")
		m.mustPatch()
		assert.Contains(t, readFile(t, vendoredGVisor+"/"+tcpPackage+"/tcp.go"), gvisor.version)
	}
}

func TestRefusesOlderPatchUntilVendorIsRefreshed(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	mustRunTool(t, olderPatcher)
	m.assertRefused("edited for other hooks, or whose hooks are missing: run " + refreshCommand)
	m.mustRunGo("mod", "vendor")
	m.mustPatch()
}

func TestPatchesEveryGVisor(t *testing.T) {
	m := newTestModule(t, oldUpstream, fork)
	m.mustPatch()
	assert.Equal(t, 2, strings.Count(m.mustRunGo("list", "-deps", "-f", "{{.GoFiles}}", "./..."), "netseq_new.go"))
}

func TestFindsEveryKindOfImport(t *testing.T) {
	library := moduleVersion{"example.com/library", "v1.0.0"}
	for name, sources := range map[string]snapshot{
		"for another platform": {"p_plan9.go": makeMarkerFile(fork)},
		"under a build tag":    {"p.go": "//go:build with_gvisor\n\n" + makeMarkerFile(fork)},
		"by a test":            {"p_test.go": makeMarkerFile(fork)},
		"by a dependency":      {"p.go": "package p\n\nimport _ \"example.com/library\"\n"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTestModule(t)
			m.publishModule(library, snapshot{"p.go": makeMarkerFile(fork)})
			m.addRequirement(library)
			m.addRequirement(fork)
			m.addRequirement(oldUpstream)
			writeTree(t, ".", sources)
			writeFile(t, "q/q.go", "package q\n\nimport _ \"gvisor.dev/gvisor/pkg/other\"\n")
			m.mustRunGo("mod", "tidy")
			stdout := m.mustPatch()
			assert.Contains(t, stdout, "patched vendor/"+fork.path)
			assert.NotContains(t, stdout, vendoredGVisor, "its package tcp isn't imported")
		})
	}
}

func TestPatchesReplacement(t *testing.T) {
	// This fork keeps upstream's import paths, so it works only in a replace directive.
	dropInFork := moduleVersion{"example.com/drop-in", "v1.0.0"}
	for name, replacement := range map[string]string{"pinned version": newUpstream.String(), "fork": dropInFork.String(), "directory": "./local"} {
		t.Run(name, func(t *testing.T) {
			m := newTestModule(t, oldUpstream)
			m.publishModule(dropInFork, makeFakeGVisor(newUpstream))
			writeTree(t, "local", makeFakeGVisor(newUpstream))
			m.mustRunGo("mod", "edit", "-replace", oldUpstream.path+"="+replacement)
			m.mustRunGo("mod", "tidy")
			m.mustPatch()
			assert.Contains(t, readFile(t, vendoredGVisor+"/"+tcpPackage+"/tcp.go"), newUpstream.version)
		})
	}
}

func TestForkPublishedWithPatch(t *testing.T) {
	m := newTestModule(t, fork)
	publishPatched := func(p patcher, gvisor moduleVersion) {
		dir := writeTree(t, t.TempDir(), makeFakeGVisor(gvisor))
		mustRunTool(t, p, dir)
		m.publishModule(gvisor, readTree(t, dir))
		m.switchVersion(gvisor)
	}
	publishPatched(olderPatcher, moduleVersion{fork.path, "v1.1.0"})
	m.assertRefused("if a fork or a replace directive supplies that patch, revert it there first")
	publishPatched(newFakePatcher("netseq_new", "// Only this comment differs.\n"), moduleVersion{fork.path, "v1.2.0"})
	assert.Contains(t, m.mustPatch(), "is already patched")
}

func TestOneUnrecognisedGVisorRollsBackAll(t *testing.T) {
	m := newTestModule(t, fork, oldUpstream)
	sources := makeFakeGVisor(newUpstream)
	delete(sources, dialFile)
	delete(sources, listenFile)
	m.publishModule(newUpstream, sources)
	m.switchVersion(newUpstream)
	m.assertRefused("never calls upstreamISN")
	m.mustRunGo("mod", "vendor")
	m.assertRefused("never calls upstreamISN")
}

func TestFailedDownloadChangesNothing(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.removeAll(filepath.Join(m.proxyDir, oldUpstream.path, "@v", oldUpstream.version+".zip"))
	t.Setenv("GOMODCACHE", t.TempDir())
	m.assertRefused(oldUpstream.version + ".zip")
}

func TestRefusesUntidyModule(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.removeAll("go.sum")
	m.assertRefused("missing go.sum entry")
}

// A Docker dependency layer has only go.mod and go.sum.
func TestRefusesModuleWithoutSources(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.removeAll("p0")
	m.assertRefused("no vendored package of ROOT imports gVisor's")
}

func TestRefusesHooksWithUnresolvedImport(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	assertToolFails(t, newFakePatcher("netseq_new", "import _ \"example.com/absent\"\n"), m.root, "example.com/absent")
}

// "go mod vendor" would delete whatever has that name.
func TestKeepsUnrelatedVendor(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	writeFile(t, "vendor/autoload.php", "<?php\n")
	m.assertRefused("modules.txt")
	m.removeAll("vendor")
	testkit.RequireCapability(t, "symlinks", os.Symlink("unmounted", "vendor"))
	m.assertRefused("modules.txt")
}
