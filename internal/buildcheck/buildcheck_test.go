package buildcheck

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/testkit"
)

const module, root = "github.com/netseq/netseq/", "../.."

var publicPackages = []string{"./siphash", "./secureseq/...", "./md5legacy", "./netstack"}

func runGo(t *testing.T, arch string, args ...string) (stdout, stderr *bytes.Buffer) {
	_, err := exec.LookPath("go")
	testkit.RequireCapability(t, "exec", err)
	stdout, stderr = new(bytes.Buffer), new(bytes.Buffer)
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = root, append(os.Environ(), "GOARCH="+arch), stdout, stderr
	require.NoError(t, cmd.Run(), stderr)
	return stdout, stderr
}

// getCompilerOutput compiles packages for arch with gcflags. Cross-compiling also
// builds the standard library, which is slow, so it is skipped outside CI.
func getCompilerOutput(t *testing.T, arch, gcflags string, packages ...string) string {
	if arch != runtime.GOARCH && !testkit.IsRequired("crosscompile") {
		t.Skipf("compiling for %s needs NETSEQ_REQUIRE=crosscompile", arch)
	}
	_, stderr := runGo(t, arch, append([]string{"build", "-gcflags=" + gcflags}, packages...)...)
	return stderr.String()
}

type goPackage struct {
	ImportPath, Dir          string
	Standard                 bool
	Imports, GoFiles, SFiles []string
}

// listPackages returns the packages outside the standard library that go list -deps prints.
func listPackages(t *testing.T, arch string, args ...string) (packages []goPackage) {
	stdout, _ := runGo(t, arch, append([]string{"list", "-deps", "-json"}, args...)...)
	for d := json.NewDecoder(stdout); d.More(); {
		var p goPackage
		require.NoError(t, d.Decode(&p))
		if !p.Standard {
			packages = append(packages, p)
		}
	}
	require.NotEmpty(t, packages)
	return packages
}

func TestImportLayers(t *testing.T) {
	allowedImports := map[string][]string{
		"internal/sip": nil, "internal/clock": nil, "internal/message": {"internal/sip"}, "internal/secret": {"internal/sip"},
	}
	for _, p := range listPackages(t, "amd64", publicPackages...) {
		name, isInModule := strings.CutPrefix(p.ImportPath, module)
		if !isInModule || !strings.HasPrefix(name, "internal/") {
			continue
		}
		require.Contains(t, allowedImports, name, "the library imports an unlisted internal package")
		for _, path := range p.Imports {
			if imported, isInModule := strings.CutPrefix(path, module); isInModule {
				assert.Contains(t, allowedImports[name], imported, name)
			}
		}
		assert.False(t, name == "internal/sip" && slices.Contains(p.Imports, "time"), "internal/sip must not import time")
	}
	for _, p := range listPackages(t, "amd64", append([]string{"-test", "./internal/security"}, publicPackages...)...) {
		assert.NotContains(t, p.ImportPath, "internal/tooling", "the library's tests must not import the tooling")
	}
}

func TestPuregoHasNoAssemblyAndNoLinkname(t *testing.T) {
	findNonPureFiles := func(arch, tags string) (files []string) {
		for _, p := range listPackages(t, arch, append([]string{"-tags=" + tags}, publicPackages...)...) {
			files = append(files, p.SFiles...)
			for _, name := range p.GoFiles {
				source, err := os.ReadFile(filepath.Join(p.Dir, name))
				require.NoError(t, err)
				if bytes.Contains(source, []byte("\n//go:linkname")) {
					files = append(files, name)
				}
			}
		}
		return files
	}
	assert.Subset(t, findNonPureFiles("amd64", ""), []string{"batch_amd64.s", "system.go"})
	for _, arch := range []string{"amd64", "386", "arm", "arm64"} {
		assert.Empty(t, findNonPureFiles(arch, "purego"), arch)
	}
}

// Each call that these would otherwise add costs about 1.5 ns, of an ISN's 30.
func TestHotPathIsInlined(t *testing.T) {
	report := getCompilerOutput(t, "amd64", "-m", "./internal/sip", "./internal/clock", "./internal/message", "./internal/secret", "./siphash", "./secureseq/...")
	for name := range strings.FieldsSeq(`
		Hash2 Hash3 Hash6 HashIPv6 Sum Word loadTail Source.Now (*Holder).Get
		packAddresses packPorts Tuple.Destination Tuple.StaticPortOffset viewAddrPort (*addrPortFields).is4 (*addrPortFields).is6 (*addrPortFields).put4 (*addrPortFields).put6 newISN Key.Sum64 Key.Sum2u64
		TCPSequenceNumber TCPv6SequenceNumber TCP
		(*Generator).TCPSequenceNumber (*Generator).TCPv6SequenceNumber
		(*Generator).DCCPSequenceNumber (*Generator).DCCPv6SequenceNumber
		(*Generator).IPv4PortEphemeral (*Generator).IPv6PortEphemeral
		(*Jar).Make4 (*Jar).Make6 (*Jar).Check4 (*Jar).Check6
		(*Responder).AcceptACK (*Responder).ValidateACK encodeOptions optionBits.decode
		getJarCounter getNewestJarCounter getResponderCounter getNewestResponderCounter recoverParams cookieParams.makeCookie (*idleDetector).recordCookie (*Jar).mayAccept (*mssTable).findIndex Round reduceOnce scaleQuarters (*cursor).claimCounter`) {
		assert.True(t, strings.Contains(report, "can inline "+name+"\n"), name)
	}
}

// On 386 that call takes longer than the hash. The compiler avoids it only for a constant divisor.
func TestNoCallToRuntimeDivision(t *testing.T) {
	listing := getCompilerOutput(t, "386", "-S", "./internal/message", "./secureseq", "./secureseq/syncookie")
	require.True(t, strings.Contains(listing, "AnswerSYN STEXT"), "the listing lacks AnswerSYN")
	for line := range strings.Lines(listing) {
		assert.NotContains(t, line, "CALL\truntime.uint64div")
	}
}

// go doc shows only an example's body, so an example must not depend on other declarations.
func TestExamplesHaveNoHiddenHelpers(t *testing.T) {
	totalExampleCount := 0
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		exampleCount, otherCount := 0, 0
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && strings.HasPrefix(f.Name.Name, "Example") {
				exampleCount++
			} else if g, ok := decl.(*ast.GenDecl); !ok || g.Tok != token.IMPORT {
				otherCount++
			}
		}
		totalExampleCount += exampleCount
		assert.False(t, exampleCount > 0 && otherCount > 0, "%s has examples and other declarations", path)
		return nil
	}))
	assert.NotZero(t, totalExampleCount)
}
