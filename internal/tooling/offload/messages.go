package offload

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/netseq/netseq/internal/reference"
	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/siphash"
)

// The case names that several tables share.
const inProcess, reusedSocket = "in_process", "af_alg_reused_socket"

// newMessageCases returns cases that hash messages in process, on a reused socket and on new sockets. It returns only
// the first if the kernel lacks a, and none if FIPS mode forbids a. finish converts a digest to the result.
func (s *Study) newMessageCases(prefix string, a *Algorithm, messages [][]byte, finish func([]byte) []byte) []measure.Case {
	if a.isForbidden() {
		return nil
	}
	var expected [][]byte
	for _, m := range messages {
		h := a.new()
		h.Write(m)
		expected = append(expected, finish(h.Sum(nil)))
	}
	cases := []measure.Case{newCheckedCase(prefix+inProcess, expected, func(out []byte, i int) ([]byte, error) {
		return finish(a.digest(out, messages[i])), nil
	})}
	reused := s.sockets[a]
	if reused == nil {
		return cases
	}
	send := func(sock *socket, out []byte, i int) ([]byte, error) {
		if _, err := sock.Write(messages[i]); err != nil {
			return nil, err
		}
		digest, err := sock.sum(out)
		return finish(digest), err
	}
	return append(cases,
		newCheckedCase(prefix+reusedSocket, expected, func(out []byte, i int) ([]byte, error) { return send(reused, out, i) }),
		newCheckedCase(prefix+"af_alg_new_socket", expected, func(out []byte, i int) ([]byte, error) {
			sock, err := openSocket(a)
			if err != nil {
				return nil, err
			}
			defer sock.Close()
			return send(sock, out, i)
		}))
}

func identity(digest []byte) []byte { return digest }

// dnsNamespace is RFC 9562's, section 6.6.
var dnsNamespace = []byte{0x6b, 0xa7, 0xb8, 0x10, 0x9d, 0xad, 0x11, 0xd1, 0x80, 0xb4, 0x00, 0xc0, 0x4f, 0xd4, 0x30, 0xc8}

// toUUID converts the MD5 of a namespace and a name to a version 3 UUID (RFC 9562, section 5.3).
func toUUID(digest []byte) []byte {
	digest[6], digest[8] = digest[6]&0x0f|0x30, digest[8]&0x3f|0x80
	return digest
}

func (s *Study) addUUIDs() {
	for i, maxNameSize := range []int{64, 1 << 10, 10 << 10} {
		messages := make([][]byte, 64)
		for i := range messages {
			messages[i] = slices.Concat(dnsNamespace, s.randomBytes(1+rand.New(s.random).IntN(maxNameSize)))
		}
		cases := s.newMessageCases(formatSize(maxNameSize)+"/", algMD5, messages, toUUID)
		if len(cases) > 0 { // util-linux opened a socket for each, as the last case does
			cases[len(cases)-1].Published = measure.Published{PublishedNote: "util-linux: about", PublishedSpeedUp: []float64{0.1, 0.25, 1}[i]}
		}
		s.addGroup("uuid", "a version 3 UUID, for names up to each size", 1, cases...)
	}
}

func (s *Study) addTuples() {
	secret := s.randomBytes(16)
	key := siphash.KeyFromBytes([16]byte(secret))
	for _, size := range []int{12, 36} {
		keyed := make([][]byte, 64) // the key and a tuple fit one block of each hash
		for i := range keyed {
			keyed[i] = slices.Concat(secret, s.randomBytes(size))
		}
		referenceKey, expected := reference.NewKey([16]byte(secret)), make([][]byte, len(keyed))
		for i, m := range keyed {
			expected[i] = binary.LittleEndian.AppendUint64(nil, referenceKey.Hash(m[len(secret):]))
		}
		prefix := formatSize(size) + "/"
		cases := []measure.Case{newCheckedCase(prefix+"siphash", expected, func(out []byte, i int) ([]byte, error) {
			return binary.LittleEndian.AppendUint64(out, key.Sum64(keyed[i][len(secret):])), nil
		})}
		for _, a := range []*Algorithm{algMD5, algSHA1, algSHA256} {
			cases = append(cases, withoutNewSocket(s.newMessageCases(prefix+a.name+"_", a, keyed, identity))...)
		}
		s.addGroup("tuple", "a keyed hash of an IPv4 or IPv6 tuple", 1, cases...)
	}
}

func withoutNewSocket(cases []measure.Case) []measure.Case { return cases[:min(len(cases), 2)] }

const bufferTable = "buffer-"

func (s *Study) addBuffers() {
	data := s.randomBytes(16 << 20)
	for _, a := range algorithms {
		for size := 16; size <= len(data) && s.sockets[a] != nil; size *= 4 {
			cases := withoutNewSocket(s.newMessageCases(formatSize(size)+"/", a, [][]byte{data[:size]}, identity))
			s.addGroup(bufferTable+a.name, "one buffer, per byte", int64(size), cases...)
		}
	}
}

// DescribeCrossovers returns a note for each algorithm with kernel rows: the size from which the kernel was always faster.
func DescribeCrossovers(r *measure.Result) (notes []string) {
	for _, t := range r.Tables {
		name, isBuffers := strings.CutPrefix(t.ID, bufferTable)
		from := ""
		for _, row := range t.Rows {
			size, isKernel := strings.CutSuffix(row.Name, "/"+reusedSocket)
			switch {
			case !isBuffers || !isKernel:
			case row.SpeedUp <= 1:
				from = "never"
			case from == "" || from == "never":
				from = "from " + size
			}
		}
		if from != "" {
			notes = append(notes, fmt.Sprintf("The kernel wins at %s: %s.", name, from))
		}
	}
	return notes
}

func formatSize(n int) string {
	switch {
	case n >= 1<<20:
		return fmt.Sprint(n>>20, "MiB")
	case n >= 1<<10:
		return fmt.Sprint(n>>10, "KiB")
	}
	return fmt.Sprint(n, "B")
}

func describeSHAInstructions() string {
	// Package cpu doesn't report x86's.
	info, err := os.ReadFile("/proc/cpuinfo")
	hasSHANI := regexp.MustCompile(`\bsha_ni\b`).Match(info)
	switch {
	case err != nil && (runtime.GOARCH == "amd64" || runtime.GOARCH == "386"):
		return "not known on this system"
	case hasSHANI && runtime.GOARCH == "386":
		return "present, but Go doesn't use them on 386"
	case hasSHANI || cpu.ARM64.HasSHA2 || cpu.ARM.HasSHA2 || cpu.S390X.HasSHA256:
		return "present"
	}
	return "absent"
}
