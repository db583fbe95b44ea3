package offload

import (
	"errors"
	"io"
	"os"

	"github.com/netseq/netseq/internal/tooling/measure"
)

const (
	fileSize    = 64 << 20
	readSize    = 128 << 10
	maxSendfile = 1<<31 - 1<<20 // the most that one sendfile moves, with pages of up to 1 MiB
)

// Sparse files inflated gnulib's speed-up, so both kinds are timed.
func (s *Study) addFiles() error {
	if s.sockets[algSHA1] == nil {
		return nil
	}
	for _, kind := range []string{"random", "sparse"} {
		f, err := s.createTempFile()
		if err == nil && kind == "random" {
			_, err = io.CopyN(f, s.random, fileSize)
		} else if err == nil {
			err = f.Truncate(fileSize)
		}
		if err == nil {
			_, err = s.addFile("SHA-1 of a cached file of "+formatSize(fileSize)+", per byte", kind+"/", algSHA1, f, fileSize)
		}
		if err != nil {
			return err
		}
	}
	s.Notes = append(s.Notes, "gnulib's SHA-1 of 2 GB took 2.72 s in portable C, 1.71 s with libcrypto and 1.68 s with AF_ALG (1.02× libcrypto).")
	return nil
}

// createTempFile returns a file that is already unlinked, so it is deleted however the process exits.
func (s *Study) createTempFile() (*os.File, error) {
	f, err := os.CreateTemp("", "netseq-offload-")
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, f)
	return f, os.Remove(f.Name())
}

// NewFileStudy prepares the file experiment for r, which the caller still closes, and
// returns its digest. A pipe can be read only once, so its study has no groups:
// the kernel's digest is checked, but nothing is timed.
func NewFileStudy(a *Algorithm, r io.Reader) (s *Study, digest []byte, err error) {
	if a.isForbidden() {
		return nil, nil, errors.New("GODEBUG=fips140=only forbids " + a.name + "; choose sha256 or sha512")
	}
	s = newStudy(a)
	if f, size := asRegularFile(r); size > 0 && s.sockets[a] != nil {
		digest, err = s.addFile(a.name+" of the file, per byte", "", a, f, size)
	} else {
		s.Notes = append(s.Notes, "Nothing is timed: that requires AF_ALG, and a regular file that isn't empty.")
		digest, err = s.digestOnce(a, r)
	}
	if err != nil || len(s.Groups) == 0 {
		err = errors.Join(err, s.Close())
	}
	return s, digest, err
}

// asRegularFile returns r and its size if it is a regular file at offset 0 with an accurate
// size. Files in /proc and /sys report the wrong size.
func asRegularFile(r io.Reader) (*os.File, int64) {
	f, _ := r.(*os.File) // a nil file fails each call
	info, err := f.Stat()
	if offset, _ := f.Seek(0, io.SeekCurrent); err != nil || !info.Mode().IsRegular() || offset != 0 {
		return nil, 0
	} else if n, _ := f.ReadAt(make([]byte, 2), info.Size()-1); n != 1 {
		return nil, 0
	}
	return f, info.Size()
}

// readAndWrite is the plain loop. Hiding r's other methods keeps io from using sendfile or splice.
func readAndWrite(w io.Writer, r io.Reader, buffer []byte) error {
	_, err := io.CopyBuffer(w, struct{ io.Reader }{r}, buffer)
	return err
}

func (s *Study) digestOnce(a *Algorithm, r io.Reader) ([]byte, error) {
	h, sock := a.new(), s.sockets[a]
	if sock != nil {
		r = io.TeeReader(r, sock)
	}
	if err := readAndWrite(h, r, make([]byte, readSize)); err != nil || sock == nil {
		return h.Sum(nil), err
	}
	return h.Sum(nil), newCheckedCase("", [][]byte{h.Sum(nil)}, func(out []byte, _ int) ([]byte, error) { return sock.sum(out) }).Run(1)
}

func (s *Study) addFile(title, prefix string, a *Algorithm, f *os.File, size int64) (digest []byte, err error) {
	buffer := make([]byte, readSize)
	hashInProcess := func(out []byte, _ int) ([]byte, error) {
		h := a.new()
		err := readAndWrite(h, io.NewSectionReader(f, 0, size), buffer)
		return h.Sum(out), err
	}
	if digest, err = hashInProcess(nil, 0); err != nil {
		return nil, err
	}
	expected, sock := [][]byte{digest}, s.sockets[a]
	newKernelCase := func(name string, send func() error) measure.Case {
		return newCheckedCase(prefix+name, expected, func(out []byte, _ int) ([]byte, error) {
			if err := send(); err != nil {
				return nil, err
			}
			return sock.sum(out)
		})
	}
	s.addGroup("file", title, size, newCheckedCase(prefix+inProcess, expected, hashInProcess),
		newKernelCase("af_alg_sendfile", func() error { return sock.sendFile(f, size, maxSendfile) }),
		newKernelCase("af_alg_read_write", func() error { return readAndWrite(sock, io.NewSectionReader(f, 0, size), buffer) }))
	return digest, nil
}
