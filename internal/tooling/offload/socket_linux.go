package offload

import (
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A socket is one hash in the kernel. Data sent without MSG_MORE ends the
// message, so every write sets it, and reading the digest ends the message instead.
type socket struct{ fd, digestSize int }

func openSocket(a *Algorithm) (*socket, error) {
	algorithm, err := unix.Socket(unix.AF_ALG, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("AF_ALG is unavailable: %w%s", err, describeRestriction())
	}
	defer unix.Close(algorithm)
	if err := unix.Bind(algorithm, &unix.SockaddrALG{Type: "hash", Name: a.name}); err != nil {
		return nil, fmt.Errorf("AF_ALG has no %s: %w%s", a.name, err, describeRestriction())
	}
	// unix.Accept asks for the peer's address, which AF_ALG refuses.
	fd, _, errno := unix.Syscall6(unix.SYS_ACCEPT4, uintptr(algorithm), 0, 0, unix.SOCK_CLOEXEC, 0, 0)
	if errno != 0 {
		return nil, fmt.Errorf("AF_ALG accept: %w", errno)
	}
	return &socket{int(fd), a.size}, nil
}

var restrictFile = "/proc/sys/crypto/af_alg_restrict"

// describeRestriction names the sysctl with which Linux 7.3 restricts algorithms, since its errors don't.
func describeRestriction() string {
	if level, _ := os.ReadFile(restrictFile); len(level) > 0 && level[0] != '0' {
		return fmt.Sprintf(" (sysctl crypto.af_alg_restrict is %c; 0 allows every hash)", level[0])
	}
	return ""
}

func (s *socket) Close() error { return unix.Close(s.fd) }

// transfer repeats step, which moves up to remaining bytes, through interruptions and
// short counts until total bytes are moved. It makes no call if total is 0, since kernels
// differ on what an empty write means.
func transfer(call string, total int64, step func(remaining int64) (int, error)) error {
	for remaining := total; remaining > 0; {
		switch n, err := step(remaining); {
		case err == unix.EINTR:
		case err != nil:
			return fmt.Errorf("AF_ALG %s: %w", call, err)
		case n == 0:
			return fmt.Errorf("AF_ALG %s: %w", call, io.ErrUnexpectedEOF)
		default:
			remaining -= int64(n)
		}
	}
	return nil
}

func (s *socket) Write(p []byte) (int, error) {
	err := transfer("send", int64(len(p)), func(remaining int64) (int, error) {
		return unix.SendmsgN(s.fd, p[len(p)-int(remaining):], nil, nil, unix.MSG_MORE)
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// sum appends the digest to out, and resets s for another message.
func (s *socket) sum(out []byte) ([]byte, error) {
	out = slices.Grow(out, s.digestSize)[:len(out)+s.digestSize]
	return out, transfer("read", int64(s.digestSize), func(remaining int64) (int, error) {
		return unix.Read(s.fd, out[len(out)-int(remaining):])
	})
}

// sendFile sends the first size bytes of f. A sendfile that completes ends the
// message, and moves at most limit bytes, so what lies before those is spliced.
func (s *socket) sendFile(f *os.File, size, limit int64) error {
	var offset int64
	if size > limit {
		if err := s.splice(f, &offset, size-limit); err != nil {
			return err
		}
	}
	return transfer("sendfile", size-offset, func(remaining int64) (int, error) {
		return unix.Sendfile(s.fd, int(f.Fd()), &offset, int(remaining))
	})
}

// A pipe holds 16 pages, which is also the most that older kernels take in one splice.
const maxSplice = 16 * 4096

func (s *socket) splice(f *os.File, offset *int64, size int64) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	return transfer("splice", size, func(remaining int64) (int, error) {
		n, err := unix.Splice(int(f.Fd()), offset, pipe[1], nil, int(min(remaining, maxSplice)), 0)
		if err != nil {
			return 0, err
		}
		return int(n), transfer("splice", int64(n), func(remaining int64) (int, error) {
			n, err := unix.Splice(pipe[0], nil, s.fd, nil, int(remaining), unix.SPLICE_F_MORE)
			return int(n), err
		})
	})
}
