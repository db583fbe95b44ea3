package integration

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A linuxClient is a clientStack that runs Linux's TCP in a new network namespace.
// The namespace's only device is a TUN device with the clients' addresses.
type linuxClient struct {
	tun  *os.File
	jobs chan func()
}

func newLinuxClient(t testing.TB, o options, send func([]byte)) *linuxClient {
	c := &linuxClient{jobs: make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread and its namespace end with the goroutine
		for job := range c.jobs {
			job()
		}
	}()
	t.Cleanup(func() { close(c.jobs) })

	err := c.runInNamespace(c.createNamespace)
	if err != nil && !strings.Contains(os.Getenv("NETSEQ_REQUIRE"), "netns") {
		t.Skipf("needs a network namespace with a TUN device: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { c.tun.Close() })

	sysctls := map[string]string{"tcp_rmem": fmt.Sprint("4096 131072 ", maxBufferSizeForScale(o.scale))}
	if !o.timestamps {
		sysctls["tcp_timestamps"] = "0"
	}
	for name, value := range sysctls {
		require.NoError(t, c.runInNamespace(func() error { return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0) }))
	}

	go func() {
		for b := make([]byte, mtu); ; {
			n, err := c.tun.Read(b)
			if err != nil {
				return
			}
			send(bytes.Clone(b[:n]))
		}
	}()
	return c
}

func (c *linuxClient) runInNamespace(job func() error) error {
	done := make(chan error)
	c.jobs <- func() { done <- job() }
	return <-done
}

func (c *linuxClient) createNamespace() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	device, _ := unix.NewIfreq("tun0")
	device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, device); err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	c.tun = os.NewFile(uintptr(fd), "tun0")

	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf(`link set tun0 up txqueuelen 10000
		address add %s/24 dev tun0
		address add %s/64 dev tun0 nodad
`, v4.peer, v6.peer))
	if out, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}

func (c *linuxClient) receivePacket(b []byte) { c.tun.Write(b) }

func (c *linuxClient) dial(f family, localPort, remotePort uint16, deadline time.Time) (clientConn, error) {
	domain := map[family]int{v4: unix.AF_INET, v6: unix.AF_INET6}[f]
	var fd int
	if err := c.runInNamespace(func() (err error) {
		fd, err = unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return err
	}); err != nil {
		return nil, err
	}
	err := unix.Bind(fd, toSockaddr(f.peer, localPort))
	if err == nil {
		err = unix.Connect(fd, toSockaddr(f.local, remotePort))
	}
	conn := linuxConn{os.NewFile(uintptr(fd), "socket")}
	if err == nil || err == unix.EINPROGRESS {
		conn.SetDeadline(deadline)
		err = conn.waitUntilConnected()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func toSockaddr(a netip.Addr, port uint16) unix.Sockaddr {
	if a.Is4() {
		return &unix.SockaddrInet4{Addr: a.As4(), Port: int(port)}
	}
	return &unix.SockaddrInet6{Addr: a.As16(), Port: int(port)}
}

type linuxConn struct{ *os.File }

func (c linuxConn) waitUntilConnected() (socketErr error) {
	raw, _ := c.SyscallConn()
	err := raw.Write(func(fd uintptr) (done bool) {
		if _, err := unix.Getpeername(int(fd)); err == nil {
			return true
		}
		if errno, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			socketErr = unix.Errno(errno)
		}
		return socketErr != nil
	})
	return errors.Join(err, socketErr)
}

func (c linuxConn) control(f func(fd int)) {
	raw, _ := c.SyscallConn()
	raw.Control(func(fd uintptr) { f(int(fd)) })
}

func (c linuxConn) hasWindowScaleAndSACK() (both bool) {
	const sack, windowScale = 2, 4 // bits of tcpi_options
	c.control(func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		both = err == nil && info.Options&(sack|windowScale) == sack|windowScale
	})
	return both
}

func (c linuxConn) abort() {
	c.control(func(fd int) { unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) })
	c.Close()
}
