package offload

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/netseq/netseq/internal/testkit"
)

func openTestSocket(t *testing.T, a *Algorithm) *socket {
	s, err := openSocket(a)
	testkit.RequireCapability(t, "AF_ALG", err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func createFile(t *testing.T, data []byte) *os.File {
	f, err := new(Study).createTempFile()
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	_, err = f.WriteAt(data, 0)
	require.NoError(t, err)
	return f
}

// checkSendMethods sends data by every method on one socket, which must be ready again after each.
func checkSendMethods(t *testing.T, a *Algorithm, s *socket, data []byte) {
	f, size := createFile(t, data), int64(len(data))
	for name, send := range map[string]func() error{
		"write":          func() error { _, err := s.Write(data); return err },
		"read and write": func() error { return readAndWrite(s, io.NewSectionReader(f, 0, size), make([]byte, readSize)) },
		"sendfile":       func() error { return s.sendFile(f, size, maxSendfile) },
		"over the limit": func() error { return s.sendFile(f, size, 4096) },
	} {
		require.NoError(t, send())
		actual, err := s.sum(nil)
		require.NoError(t, err)
		require.Equal(t, a.digest(nil, data), actual, "%s of %d bytes by %s", a.name, size, name)
	}
}

func TestKernelAtBufferBoundaries(t *testing.T) {
	data := testkit.NewRandom().Bytes(3*readSize + 1)
	for _, a := range algorithms {
		s := openTestSocket(t, a)
		for _, size := range []int{0, 1, 0, 64, 4096, 4097, 8192, 65536, readSize - 1, readSize, readSize + 1, 2 * readSize, len(data), 0} {
			checkSendMethods(t, a, s, data[:size])
		}
	}
}

func TestKernelUnderSignals(t *testing.T) {
	s := openTestSocket(t, algSHA1)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, ticker, done := unix.Gettid(), time.NewTicker(time.Millisecond), make(chan struct{})
	defer ticker.Stop()
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // which Go ignores
			}
		}
	}()
	checkSendMethods(t, algSHA1, s, testkit.NewRandom().Bytes(16<<20))
}

func TestKernelPastSendfileLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("hashes 2 GiB twice")
	}
	s, f := openTestSocket(t, algMD5), createFile(t, []byte("start"))
	const size = int64(1<<31 + 12345)
	_, err := f.WriteAt([]byte("end"), size-3)
	require.NoError(t, err)
	expected := algMD5.new()
	require.NoError(t, readAndWrite(expected, f, make([]byte, readSize)))
	require.NoError(t, s.sendFile(f, size, maxSendfile))
	actual, err := s.sum(nil)
	require.NoError(t, err)
	assert.Equal(t, expected.Sum(nil), actual)
}

func TestKernelReportsAFileThatShrank(t *testing.T) {
	assert.ErrorIs(t, openTestSocket(t, algMD5).sendFile(createFile(t, []byte("short")), 6, maxSendfile), io.ErrUnexpectedEOF)
}

// With AF_ALG, each of these also compares the kernel's digest with Go's.
func TestPipesEmptyFilesAndFilesWithNoSize(t *testing.T) {
	data := testkit.NewRandom().Bytes(2 * readSize)
	pipe, w, err := os.Pipe()
	require.NoError(t, err)
	defer pipe.Close()
	go func() { w.Write(data); w.Close() }()
	proc, err := os.Open("/proc/version")
	require.NoError(t, err)
	defer proc.Close()
	version, err := os.ReadFile("/proc/version")
	require.NoError(t, err)

	for f, data := range map[*os.File][]byte{pipe: data, createFile(t, nil): nil, proc: version} {
		s, digest, err := NewFileStudy(algSHA256, f)
		require.NoError(t, err)
		assert.Equal(t, algSHA256.digest(nil, data), digest)
		assert.Empty(t, s.Groups)
	}
}

func TestErrorNamesTheSysctl(t *testing.T) {
	defer func(original string) { restrictFile = original }(restrictFile)
	restrictFile = t.TempDir() + "/setting"
	for level, named := range map[string]bool{"": false, "0\n": false, "1\n": true, "2\n": true} {
		require.NoError(t, os.WriteFile(restrictFile, []byte(level), 0o600))
		notes := newStudy(&Algorithm{name: "no-such-hash"}).Notes
		assert.Equal(t, named, strings.Contains(notes[0], "crypto.af_alg_restrict is "+strings.TrimSpace(level)), notes)
	}
}

func TestTransferResumes(t *testing.T) {
	var requested []int64
	require.NoError(t, transfer("send", 10, func(remaining int64) (int, error) {
		if requested = append(requested, remaining); len(requested) == 2 {
			return -1, unix.EINTR
		}
		return int(min(remaining, 4)), nil
	}))
	assert.Equal(t, []int64{10, 6, 6, 2}, requested)
}
