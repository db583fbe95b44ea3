package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
)

// Most tests need only gVisor's layout. They use small fake modules with that
// layout, a patch for them, and a file proxy that serves them to the real go command.

type moduleVersion struct{ path, version string }

func (m moduleVersion) String() string { return m.path + "@" + m.version }

var (
	oldUpstream = moduleVersion{"gvisor.dev/gvisor", "v0.0.0-20250101000000-111111111111"}
	newUpstream = moduleVersion{"gvisor.dev/gvisor", "v0.0.0-20260101000000-222222222222"}
	fork        = moduleVersion{"example.com/Fork/stack", "v1.0.0"}
)

const (
	dialFile       = tcpPackage + "/dial.go"
	listenFile     = tcpPackage + "/listen.go"
	vendoredGVisor = "vendor/gvisor.dev/gvisor"
)

func makeFakeGVisor(m moduleVersion) snapshot {
	return snapshot{
		"go.mod":                         "module " + m.path + "\n\ngo 1.22\n",
		portsPackage + "/ports.go":       "package ports\n\nconst First = 1\n",
		tcpPackage + "/" + generatedFile: "package tcp\n",
		dialFile:                         "package tcp\n\nfunc Dial() int { return upstreamISN() }\n",
		listenFile:                       "package tcp\n\nfunc Listen() int { return upstreamISN() }\n",
		tcpPackage + "/tcp.go":           fmt.Sprintf("package tcp\n\nimport %q\n\nconst Version = %q\n\nfunc upstreamISN() int { return ports.First }\n", m.path+"/"+portsPackage, m.version),
		"pkg/other/other.go":             "package other\n",
	}
}

// newFakePatcher redirects calls of upstreamISN, and adds one hook to ports and two to tcp.
// The second of those has the given name and declarations.
func newFakePatcher(hookName, declarations string) patcher {
	makeHook := func(text string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(hookHeader + ". DO NOT EDIT.\n\n" + text)}
	}
	return patcher{
		templates: fstest.MapFS{
			"hooks/tcp/netseq.txt":           makeHook("package tcp\n\nimport \"gvisor.dev/gvisor/pkg/tcpip/ports\"\n\nconst PatchedByNetseq = true\n\nfunc netseqISN() int { return ports.Netseq }\n"),
			"hooks/tcp/" + hookName + ".txt": makeHook("package tcp\n" + declarations),
			"hooks/ports/netseq.txt":         makeHook("package ports\n\nconst Netseq = 2\n"),
		},
		redirect: func(f *file) error {
			for n := range ast.Preorder(f.File) {
				if call, ok := n.(*ast.CallExpr); ok && fmt.Sprint(call.Fun) == "upstreamISN" {
					f.replace(call.Fun.Pos(), call.Fun.End(), "netseqISN")
				}
			}
			return nil
		},
		checkMatched: func(edited []byte) error {
			if !bytes.Contains(edited, []byte("netseqISN()")) {
				return errors.New("tcp never calls upstreamISN")
			}
			return nil
		},
	}
}

var currentPatcher, olderPatcher = newFakePatcher("netseq_new", ""), newFakePatcher("netseq_old", "")

// A testModule is a user's module in the working directory, with its own proxy and module cache.
type testModule struct {
	*testing.T
	root, proxyDir string
}

// newTestModule returns a module that requires the gVisors, and has the marker for each.
func newTestModule(t *testing.T, gvisors ...moduleVersion) testModule {
	_, err := exec.LookPath("go")
	testkit.RequireCapability(t, "exec", err)
	m := testModule{t, t.TempDir(), t.TempDir()}
	for name, value := range map[string]string{
		"GOPROXY": "file:///" + strings.TrimPrefix(filepath.ToSlash(m.proxyDir), "/"), "GONOPROXY": "none", "GOSUMDB": "off",
		"GOMODCACHE": t.TempDir(), "GOFLAGS": "-modcacherw -trimpath -buildvcs=false", "GOWORK": "",
	} {
		t.Setenv(name, value)
	}
	for _, gvisor := range []moduleVersion{oldUpstream, newUpstream, fork} {
		m.publishModule(gvisor, makeFakeGVisor(gvisor))
	}
	t.Chdir(m.root)
	writeFile(t, "go.mod", "module example.com/user\n\ngo 1.27.0\n")
	for i, gvisor := range gvisors {
		m.addRequirement(gvisor)
		writeFile(t, fmt.Sprintf("p%d/marker.go", i), makeMarkerFile(gvisor))
	}
	m.mustRunGo("mod", "tidy")
	return m
}

func makeMarkerFile(gvisor moduleVersion) string {
	return fmt.Sprintf("package p\n\nimport %q\n\nconst _ = tcp.PatchedByNetseq\n", gvisor.path+"/"+tcpPackage)
}

func (m testModule) publishModule(v moduleVersion, texts snapshot) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for path, text := range texts {
		f, err := w.Create(v.String() + "/" + path)
		require.NoError(m, err)
		f.Write([]byte(text))
	}
	require.NoError(m, w.Close())
	writeTree(m.T, filepath.Join(m.proxyDir, strings.ReplaceAll(v.path, "F", "!f"), "@v"), snapshot{
		v.version + ".info": fmt.Sprintf(`{"Version":%q}`, v.version),
		v.version + ".mod":  makeFakeGVisor(v)["go.mod"],
		v.version + ".zip":  archive.String(),
	})
}

func (m testModule) mustRunGo(args ...string) string {
	m.Helper()
	stdout, err := runGo(m.Context(), args...)
	require.NoError(m, err)
	return stdout
}

func (m testModule) addGoFlag(flag string) { m.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" "+flag) }

func (m testModule) addRequirement(v moduleVersion) {
	m.mustRunGo("mod", "edit", "-require", v.String())
}

// switchVersion upgrades or downgrades gVisor.
func (m testModule) switchVersion(gvisor moduleVersion) {
	m.addRequirement(gvisor)
	m.mustRunGo("mod", "tidy")
}

func (m testModule) buildAll() error {
	_, err := runGo(m.Context(), "build", "./...")
	return err
}

func (m testModule) takeSnapshot() snapshot { return readTree(m.T, m.root) }

// mustPatch runs the tool. Only vendor may change, the module must then build, and a second run must change nothing.
func (m testModule) mustPatch() (stdout string) {
	m.Helper()
	before := m.takeSnapshot()
	stdout = mustRunTool(m.T, currentPatcher)
	after := m.takeSnapshot()
	for _, path := range listChanges(before, after) {
		require.Regexp(m, "^vendor/", path)
	}
	require.NoError(m, m.buildAll())
	require.Regexp(m, `^(.* is already patched\n)+$`, mustRunTool(m.T, currentPatcher))
	require.Empty(m, listChanges(after, m.takeSnapshot()))
	return stdout
}

func (m testModule) assertRefused(cause string) {
	m.Helper()
	assertToolFails(m.T, currentPatcher, m.root, cause)
}

func (m testModule) removeAll(path string) { require.NoError(m, os.RemoveAll(path)) }
