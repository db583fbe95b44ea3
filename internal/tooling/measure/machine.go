package measure

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/netseq/netseq/internal/clock"
	"github.com/netseq/netseq/internal/sip"
)

// ReadBuild describes the running binary.
func ReadBuild() Build {
	b := Build{Netseq: "(devel)"}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Netseq = cmp.Or(info.Main.Version, b.Netseq)
		for _, s := range info.Settings {
			switch s.Key {
			case "-tags":
				b.Tags = s.Value
			case "GO" + strings.ToUpper(runtime.GOARCH):
				b.Level = s.Key + "=" + s.Value
			}
		}
	}
	return b
}

func detectMachine() Machine {
	m := Machine{
		Processor: cmp.Or(readProcessorName(), "unnamed processor"), Features: []string{},
		OS: runtime.GOOS, Arch: runtime.GOARCH, Go: runtime.Version(),
		Backend: sip.Best.String(), Clock: "system monotonic",
	}
	if clock.UsesTSC() {
		m.Clock = "time-stamp counter"
	}
	x := &cpu.X86
	supported := []bool{x.HasSSE2, x.HasSSSE3, x.HasAVX2, x.HasAVX512F, x.HasAVX512VL, x.HasAVX512BW}
	for i, name := range []string{"sse2", "ssse3", "avx2", "avx512f", "avx512vl", "avx512bw"} {
		if supported[i] {
			m.Features = append(m.Features, name)
		}
	}
	return m
}

// readProcessorName ignores errors, since a measurement is valid without the name.
func readProcessorName() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); m != nil {
		return string(m[1])
	} else if runtime.GOOS == "windows" {
		return os.Getenv("PROCESSOR_IDENTIFIER")
	}
	key := "hw.model" // on the BSDs
	if runtime.GOOS == "darwin" {
		key = "machdep.cpu.brand_string"
	}
	name, _ := exec.Command("sysctl", "-n", key).Output()
	return strings.TrimSpace(string(name))
}
