package recipes

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(content), "\r", "")
}

// readManualBlocks returns the manual's code blocks: those of the cookie recipe, which are whole functions, and the others.
func readManualBlocks(t *testing.T) (functions, excerpts []string) {
	for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/integrating.md"), -1) {
		if block := match[1]; strings.HasPrefix(block, "func ") {
			functions = append(functions, block)
		} else {
			excerpts = append(excerpts, block)
		}
	}
	return functions, excerpts
}

func TestManualHasTheTestedCookieRecipe(t *testing.T) {
	source := readFile(t, "listener_test.go")
	functions, _ := readManualBlocks(t)
	assert.Equal(t, source[strings.Index(source, "func "):], strings.Join(functions, "\n"))
}

// An excerpt omits the error checks, and has a blank line where it omits other code.
func TestManualHasOnlyTestedExcerpts(t *testing.T) {
	normalizeSpace := func(s string) string { return " " + strings.Join(strings.Fields(s), " ") + " " }
	source := readFile(t, "recipes_test.go") + readFile(t, "cookies_test.go") + readFile(t, "../simulator/simulator.go")
	source = normalizeSpace(strings.ReplaceAll(source, "require.NoError(t, err)", ""))
	_, excerpts := readManualBlocks(t)
	require.NotEmpty(t, excerpts)
	for _, excerpt := range excerpts {
		for fragment := range strings.SplitSeq(excerpt, "\n\n") {
			assert.True(t, strings.Contains(source, normalizeSpace(fragment)), fragment)
		}
	}
}
