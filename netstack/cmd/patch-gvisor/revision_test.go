package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/netstack"
)

// releasedDigests has a line for each revision. Never change the line of a released one.
var releasedDigests = map[int]string{
	2: "9365e4fc254efcdb",
	3: "2e7a5e35e88f7128",
}

// Users commit a patched gVisor, and only the revision tells them that it is out of date.
func TestRevisionChangesWithPatch(t *testing.T) {
	sources := readTree(t, "../..")
	assert.Contains(t, sources["cmd/patch-gvisor/hooks/tcp/netseq.txt"], fmt.Sprintf("type runPatchGvisorAgain [%d]struct{}", netstack.Revision))
	assert.Equal(t, releasedDigests[netstack.Revision], computeDigest(t, sources), "the patch or netstack's API has changed, so raise netstack.Revision")
}

// computeDigest hashes the tokens of the hooks, the rules and netstack's exported API.
// The paths in sources are relative to package netstack.
func computeDigest(t *testing.T, sources snapshot) string {
	var tokens, declarations []string
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		toolFile := strings.TrimPrefix(name, "cmd/patch-gvisor/")
		isHookTemplate, _ := path.Match("hooks/*/*.txt", toolFile)
		switch {
		case isHookTemplate || slices.Contains([]string{"call.go", "redirect.go", "rules.go"}, toolFile):
			tokens = append(append(tokens, name), scanTokens([]byte(sources[name]))...)
		case path.Dir(name) == "." && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go"):
			declarations = append(declarations, listExportedDeclarations(t, sources[name])...)
		}
	}
	slices.Sort(declarations)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q", tokens, declarations)))
}

// listExportedDeclarations omits comments, function bodies and unexported fields.
func listExportedDeclarations(t *testing.T, source string) (declarations []string) {
	syntax, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	require.NoError(t, err)
	ast.FileExports(syntax)
	for _, decl := range syntax.Decls {
		if function, ok := decl.(*ast.FuncDecl); ok {
			if function.Recv != nil && !ast.IsExported(strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*")) {
				continue
			}
			function.Body = nil
		}
		var text bytes.Buffer
		require.NoError(t, format.Node(&text, token.NewFileSet(), decl))
		declarations = append(declarations, strings.Join(scanTokens(text.Bytes()), " "))
	}
	return declarations
}

func TestDigestCoversTokensAndAPI(t *testing.T) {
	original := snapshot{
		"cmd/patch-gvisor/hooks/tcp/netseq.txt": "//go:build go1.22\n\npackage tcp\n\n// comment\nvar a = hookValue + 1\n",
		"cmd/patch-gvisor/rules.go":             "package main\n\n// comment\nvar rules = ruleValue\n",
		"cmd/patch-gvisor/main.go":              "package main\n\nvar usage = toolValue\n",
		"netstack_test.go":                      "package netstack\n\nfunc TestName() {}\n",
		"netstack.go": `package netstack
			// comment
			type T struct { Field int; privateField int }
			func (T) Method(uint8) { bodyCall() }
			type u int
			func (u) HiddenMethod() {}`,
	}
	for _, c := range []struct {
		oldText, newText string
		changesDigest    bool
	}{
		{"// comment", "// Another\n// comment.", false},
		{"\n", "\r\n", false},
		{"toolValue", "x", false},
		{"TestName", "TestOther", false},
		{"privateField", "x", false},
		{"bodyCall", "x", false},
		{"HiddenMethod", "Other", false},
		{"hookValue", "x", true},
		{"+", "-", true},
		{"go1.22", "go1.23", true},
		{"ruleValue", "x", true},
		{" Field", " Other", true},
		{" Method", " Other", true},
		{"uint8", "uint16", true},
	} {
		mutated := snapshot{}
		for name, text := range original {
			mutated[name] = strings.ReplaceAll(text, c.oldText, c.newText)
		}
		require.NotEqual(t, original, mutated)
		assert.Equal(t, c.changesDigest, computeDigest(t, original) != computeDigest(t, mutated), "%q to %q", c.oldText, c.newText)
	}
}
