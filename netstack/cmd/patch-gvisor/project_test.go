package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusesOutsideModule(t *testing.T) {
	m := newTestModule(t)
	m.removeAll("go.mod")
	m.assertRefused("no go.mod in the working directory")
}

func TestRefusesFlagsThatDisableVendor(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	for _, flag := range []string{"-mod=mod", "--mod=readonly", "'-mod=mod'"} {
		m.addGoFlag(flag)
		m.assertRefused("so the go command ignores vendor")
		m.addGoFlag("-mod=vendor")
		m.mustPatch()
	}
}

func TestWritesNoAlternateModFile(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	writeTree(t, "config", snapshot{"dev.mod": readFile(t, "go.mod"), "dev.sum": readFile(t, "go.sum")})
	m.addGoFlag("-modfile=config/dev.mod")
	m.switchVersion(newUpstream)
	m.mustPatch()
	assert.Contains(t, readFile(t, "go.mod"), oldUpstream.version)
	assert.Contains(t, readFile(t, vendoredGVisor+"/"+tcpPackage+"/tcp.go"), newUpstream.version)
}

func TestPatchesWorkspace(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	writeTree(t, "second", snapshot{"go.mod": "module example.com/second\n\ngo 1.27.0\n", "marker.go": makeMarkerFile(newUpstream)})
	t.Chdir("second")
	m.switchVersion(newUpstream)
	m.mustRunGo("-C", "..", "work", "init", ".", "second")

	assert.Contains(t, m.mustPatch(), `"go work vendor && go tool patch-gvisor"`)
	t.Chdir(m.root)
	assert.NoError(t, m.buildAll())
	assert.Contains(t, readFile(t, vendoredGVisor+"/"+tcpPackage+"/tcp.go"), newUpstream.version)
}

// A workspace ignores a module's vendor, and GOWORK=off ignores a workspace's.
func TestRefusesVendorOfTheOtherMode(t *testing.T) {
	m := newTestModule(t, oldUpstream)
	m.mustPatch()
	m.mustRunGo("work", "init", ".")
	m.assertRefused(`"go work vendor && go tool patch-gvisor": the go command ignores vendor`)
	m.mustRunGo("work", "vendor")
	t.Setenv("GOWORK", "off")
	m.assertRefused(refreshCommand + ": the go command ignores vendor")
}

func TestRefusesGVisorAsMainModule(t *testing.T) {
	m := newTestModule(t, oldUpstream, fork)
	writeTree(t, "local", makeFakeGVisor(oldUpstream))
	m.mustRunGo("work", "init", ".", "local")
	m.assertRefused(`run "go tool patch-gvisor ROOT/local"`)
	mustRunTool(t, currentPatcher, "local")
	m.mustPatch() // the fork
}

func TestLegacyCopyErrorGivesChangelogSteps(t *testing.T) {
	require.Contains(t, readFile(t, "../../../CHANGELOG.md"), "```sh\n"+legacyCopySteps+"\n```")

	const copyDir = "./patched-gvisor/gvisor.dev-gvisor-v0.0.0-20250101000000-111111111111"
	m := newTestModule(t, oldUpstream)
	writeFile(t, copyDir+"/patch-gvisor.txt", "")
	m.assertRefused(legacyCopySteps)
	m.removeAll("patched-gvisor") // as in a fresh checkout, if Git ignores the copy
	m.mustRunGo("mod", "edit", "-replace", oldUpstream.String()+"="+copyDir)
	m.assertRefused(legacyCopySteps)

	// The user's own directory must not be mistaken for the copy, which those steps delete.
	writeTree(t, "patched-gvisor/local", makeFakeGVisor(oldUpstream))
	m.mustRunGo("mod", "edit", "-replace", oldUpstream.String()+"=./patched-gvisor/local")
	m.mustPatch()
}
