package ephemeral_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/netseq/netseq/internal/testkit"
	"github.com/netseq/netseq/secureseq/ephemeral"
)

func newSocket(t *testing.T) int {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	require.NoError(t, err)
	return fd
}

// collectKernelPorts returns the ports that open gives to n sockets, each closed before the next.
func collectKernelPorts(t *testing.T, n int, open func(fd int)) (ports []uint16) {
	for range n {
		fd := newSocket(t)
		open(fd)
		address, err := unix.Getsockname(fd)
		require.NoError(t, err)
		require.NoError(t, unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})) // no TIME_WAIT
		require.NoError(t, unix.Close(fd))
		ports = append(ports, uint16(address.(*unix.SockaddrInet4).Port))
	}
	return ports
}

// A new network namespace has the default range, and nothing else takes ports in it.
func TestLinuxDoubleHashAgainstTheRunningKernel(t *testing.T) {
	const n = 4000
	runtime.LockOSThread() // never unlocked, so the thread and its namespace end with the goroutine
	testkit.RequireCapability(t, "netns", unix.Unshare(unix.CLONE_NEWNET))
	listener, loopback := newSocket(t), [4]byte{127, 0, 0, 1}
	defer unix.Close(listener)
	request, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	request.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(listener, unix.SIOCSIFFLAGS, request))
	server := &unix.SockaddrInet4{Addr: loopback, Port: 443}
	require.NoError(t, unix.Bind(listener, server))
	require.NoError(t, unix.Listen(listener, n))

	p := newPicker(t, ephemeral.Config{Algorithm: ephemeral.LinuxDoubleHash})
	pickerBindPorts := make([]uint16, n)
	for i := range pickerBindPorts {
		pickerBindPorts[i], _ = p.PickUnconnected(acceptPort)
	}
	for name, ports := range map[string]struct{ connect, bind []uint16 }{
		"picker": {pickPorts(t, p, remote, n), pickerBindPorts},
		"kernel": {
			collectKernelPorts(t, n, func(fd int) { require.Contains(t, []error{nil, unix.EINPROGRESS}, unix.Connect(fd, server)) }),
			collectKernelPorts(t, n, func(fd int) { require.NoError(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback})) }),
		},
	} {
		counts, otherStepCount := countSteps(ports.connect), n-1
		t.Log(name, "steps:", counts)
		for step := 2; step <= 16; step += 2 {
			assert.InDelta(t, n/8, counts[step], 130, "%s: steps of %d", name, step)
			otherStepCount -= counts[step]
		}
		assert.Less(t, otherStepCount, 5, "%s: only a new 10-second period makes another step", name)
		assert.Zero(t, countOddPorts(ports.connect), name)

		assert.Equal(t, n, countOddPorts(ports.bind), name)
		assert.Greater(t, len(countSteps(ports.bind)), n*3/4, "%s: bind has no dominant step", name)
		assert.InDelta(t, defaultLow+50, slices.Min(ports.bind), 200, name)
		assert.InDelta(t, defaultLow+defaultPortCount-50, slices.Max(ports.bind), 200, name)
	}
}
