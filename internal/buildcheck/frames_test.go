package buildcheck

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/internal/sip"
)

// A compiledFunction is one function of the compiler's assembly listing.
type compiledFunction struct {
	isKernel   bool // it is nosplit, as every function that holds a hash's state is
	frameBytes int
	callees    []string
}

var (
	functionLine = regexp.MustCompile(`^\S*/(\S+) STEXT (nosplit )?.*locals=(0x[0-9a-f]+)`)
	callLine     = regexp.MustCompile(`\tCALL\t\S*/(\S+)\(SB\)`)
)

func compileFunctions(t *testing.T, arch string) map[string]*compiledFunction {
	functions, current := map[string]*compiledFunction{}, new(compiledFunction)
	for line := range strings.Lines(getCompilerOutput(t, arch, "-S", "./internal/sip", "./md5legacy")) {
		if m := functionLine.FindStringSubmatch(line); m != nil {
			frameBytes, err := strconv.ParseInt(m[3], 0, 0)
			require.NoError(t, err)
			current = &compiledFunction{isKernel: m[2] != "" && m[1] != "sip.ClearFrame", frameBytes: int(frameBytes)}
			functions[m[1]] = current
		} else if m := callLine.FindStringSubmatch(line); m != nil {
			current.callees = append(current.callees, m[1])
		}
	}
	return functions
}

// computeStackDepth returns how many bytes beyond its caller's frame a kernel and the kernels that it calls may write.
func computeStackDepth(functions map[string]*compiledFunction, name string) (bytes int) {
	const returnAddress = 8
	f := functions[name]
	if f == nil || !f.isKernel {
		return 0
	}
	for _, callee := range f.callees {
		bytes = max(bytes, computeStackDepth(functions, callee))
	}
	return bytes + f.frameBytes + returnAddress
}

// A new compiler may spill more than the previous one.
func TestKernelFramesFitInClearedBytes(t *testing.T) {
	for arch, bits := range map[string]int{"amd64": 64, "arm64": 64, "s390x": 64, "386": 32, "arm": 32} {
		t.Run(arch, func(t *testing.T) {
			functions := compileFunctions(t, arch)
			require.Contains(t, functions, "sip.goHash1", arch)
			require.Contains(t, functions, "sip.Hash3Each", arch)
			require.Greater(t, computeStackDepth(functions, "md5legacy.mix6"), functions["md5legacy.mix6"].frameBytes+functions["md5legacy.Transform"].frameBytes, arch)
			for name, f := range functions {
				assert.LessOrEqual(t, computeStackDepth(functions, name), sip.ClearedBytes, "%s on %s", name, arch)
				// On other architectures, the functions named Each only call the goHash kernels.
				holdsTwoStates := strings.HasSuffix(name, "Each") && (arch == "amd64" || arch == "arm64")
				if bits == 64 && strings.HasPrefix(name, "sip.goHash") || holdsTwoStates {
					// Nothing is cleared after these, so they may have only the frame that a panic needs.
					assert.LessOrEqual(t, f.frameBytes, functions["sip.(*State).checkInitialized"].frameBytes, "%s on %s", name, arch)
				}
			}
		})
	}
}
