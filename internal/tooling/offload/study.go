// Package offload holds the experiments of netseq offload. They measure whether a
// program can hash faster by passing its data to Linux, through an AF_ALG socket.
// util-linux and gnulib each tried that in 2018, and these repeat their measurements.
// Every digest is compared with Go's.
package offload

import (
	"bytes"
	"crypto/fips140"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// An Algorithm is a hash that both Go and the kernel have, under one name.
type Algorithm struct {
	name   string
	size   int
	new    func() hash.Hash
	digest func(out, msg []byte) []byte // appends; the fastest method in process
}

var (
	algMD5     = &Algorithm{"md5", md5.Size, md5.New, func(out, m []byte) []byte { d := md5.Sum(m); return append(out, d[:]...) }}
	algSHA1    = &Algorithm{"sha1", sha1.Size, sha1.New, func(out, m []byte) []byte { d := sha1.Sum(m); return append(out, d[:]...) }}
	algSHA256  = &Algorithm{"sha256", sha256.Size, sha256.New, func(out, m []byte) []byte { d := sha256.Sum256(m); return append(out, d[:]...) }}
	algSHA512  = &Algorithm{"sha512", sha512.Size, sha512.New, func(out, m []byte) []byte { d := sha512.Sum512(m); return append(out, d[:]...) }}
	algorithms = []*Algorithm{algMD5, algSHA1, algSHA256, algSHA512}
)

// isForbidden reports whether Go would panic on a, as it does under GODEBUG=fips140=only.
func (a *Algorithm) isForbidden() bool { return fips140.Enforced() && (a == algMD5 || a == algSHA1) }

// Algorithms are the hashes by name.
var Algorithms = map[string]*Algorithm{"md5": algMD5, "sha1": algSHA1, "sha256": algSHA256, "sha512": algSHA512}

// A Study is a set of experiments for [measure.Run]. Close it afterwards.
type Study struct {
	Groups []measure.Group
	Notes  []string

	random  *rand.ChaCha8
	sockets map[*Algorithm]*socket // no entry if the kernel lacks the algorithm
	closers []io.Closer
}

func newStudy(required ...*Algorithm) *Study {
	s := &Study{random: rand.NewChaCha8([32]byte{}), sockets: map[*Algorithm]*socket{}}
	for _, a := range required {
		if a.isForbidden() {
			s.Notes = append(s.Notes, "Rows that use "+a.name+" are skipped: GODEBUG=fips140=only forbids it.")
		} else if sock, err := openSocket(a); err == nil {
			s.sockets[a], s.closers = sock, append(s.closers, sock)
		} else if note := fmt.Sprintf("Kernel rows are skipped: %v.", err); !slices.Contains(s.Notes, note) {
			s.Notes = append(s.Notes, note)
		}
	}
	return s
}

// NewStudy prepares all four experiments.
func NewStudy() (*Study, error) {
	s := newStudy(algorithms...)
	s.Notes = append(s.Notes, "SHA instructions: "+describeSHAInstructions()+".")
	s.addUUIDs()
	s.addTuples()
	s.addBuffers()
	if err := s.addFiles(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// addGroup omits a group that has only a baseline. Results are per item.
func (s *Study) addGroup(id, title string, itemCount int64, cases ...measure.Case) {
	for i := range cases {
		cases[i].ItemCount = itemCount
	}
	if len(cases) > 1 {
		s.Groups = append(s.Groups, measure.Group{ID: id, Title: title, Cases: cases})
	}
}

// Close releases the study's sockets and files.
func (s *Study) Close() (err error) {
	for _, c := range s.closers {
		err = errors.Join(err, c.Close())
	}
	s.closers = nil
	return err
}

func (s *Study) randomBytes(n int) []byte {
	b := make([]byte, n)
	s.random.Read(b) // never fails
	return b
}

// newCheckedCase times computeDigest, which appends input i's digest to out, on the inputs in rotation.
// The case fails if a digest differs from expected[i].
func newCheckedCase(name string, expected [][]byte, computeDigest func(out []byte, i int) ([]byte, error)) measure.Case {
	out, next := make([]byte, 0, sha512.Size), 0
	return measure.Case{Name: name, Run: func(n int) error {
		for range n {
			actual, err := computeDigest(out, next)
			if err != nil {
				return err
			}
			if !bytes.Equal(actual, expected[next]) {
				return fmt.Errorf("digest mismatch: got %x, expected %x", actual[:8], expected[next][:8])
			}
			if next++; next == len(expected) {
				next = 0
			}
		}
		return nil
	}}
}
