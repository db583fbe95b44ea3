package recipes

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

const noScale = -1

// clientOptions are what Linux offers in its SYN, or what its connection uses.
type clientOptions struct {
	scale                 int // the client's window scale, or noScale
	sack, ecn, timestamps bool
}

// A linuxClient is a Linux TCP socket in the test's namespace.
type linuxClient struct {
	*os.File
	fd int
}

// startConnect sends a SYN with the offered options to server. It must follow enterNamespace, on the same goroutine.
func startConnect(t *testing.T, server netip.AddrPort, offered clientOptions) linuxClient {
	writeSysctl := func(name, value string) {
		require.NoError(t, os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0))
	}
	for name, enabled := range map[string]bool{
		"tcp_window_scaling": offered.scale != noScale, "tcp_sack": offered.sack, "tcp_ecn": offered.ecn, "tcp_timestamps": offered.timestamps,
		"tcp_ecn_fallback": false, // so that a SYN timeout on a loaded machine doesn't disable ECN
	} {
		writeSysctl(name, map[bool]string{false: "0", true: "1"}[enabled])
	}
	writeSysctl("tcp_rmem", "4096 131072 1073741824")

	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: server.Addr().As16(), Port: int(server.Port())}
	domain := unix.AF_INET6
	if server.Addr().Is4() {
		domain, address = unix.AF_INET, &unix.SockaddrInet4{Addr: server.Addr().As4(), Port: int(server.Port())}
	}
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	require.NoError(t, err)
	client := linuxClient{os.NewFile(uintptr(fd), "socket"), fd}
	t.Cleanup(func() {
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // so that no FIN keeps the namespace alive
		client.Close()
	})
	require.NoError(t, client.SetDeadline(time.Now().Add(ioTimeout)))
	if offered.scale != noScale { // Linux offers the smallest scale that can express the clamp
		require.NoError(t, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, 60_000<<offered.scale))
	}
	require.ErrorIs(t, unix.Connect(fd, address), unix.EINPROGRESS)
	return client
}

// readTCPInfo returns TCP_INFO, the client's options in it, and the scale of the server's windows.
func (c linuxClient) readTCPInfo(t *testing.T) (info *unix.TCPInfo, options clientOptions, serverScale uint8) {
	const timestampsBit, sackBit, windowScaleBit, ecnBit = 1, 2, 4, 8 // TCPI_OPT_*
	info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	require.NoError(t, err)
	options = clientOptions{scale: noScale, sack: info.Options&sackBit != 0, ecn: info.Options&ecnBit != 0, timestamps: info.Options&timestampsBit != 0}
	if info.Options&windowScaleBit != 0 {
		// The bit fields tcpi_snd_wscale and tcpi_rcv_wscale follow Options, where unix.TCPInfo has padding.
		scales := *(*uint8)(unsafe.Add(unsafe.Pointer(info), unsafe.Offsetof(info.Options)+1))
		if cpu.IsBigEndian {
			scales = scales<<4 | scales>>4
		}
		serverScale, options.scale = scales&15, int(scales>>4)
	}
	return info, options, serverScale
}

func TestCookieRecipeAgainstLinux(t *testing.T) {
	for family, server := range map[string]string{"IPv4": "192.0.2.1:443", "IPv6": "[2001:db8::1]:443"} {
		for _, timestamps := range []string{"on", "off", "removed"} {
			for _, scale := range []int{noScale, 7, 8, 10} {
				for flags := range 4 {
					offered := clientOptions{scale: scale, sack: flags&1 != 0, ecn: flags&2 != 0, timestamps: timestamps != "off"}
					t.Run(fmt.Sprintf("%s/timestamps=%s/scale=%d,SACK=%t,ECN=%t", family, timestamps, scale, offered.sack, offered.ecn), func(t *testing.T) {
						runLinuxHandshake(t, netip.MustParseAddrPort(server), offered, timestamps == "removed")
					})
				}
			}
		}
	}
}

// predictOptions applies the manual's rules. If accepted is false, the client must be reset.
func predictOptions(offered clientOptions, removeTimestamp bool) (expected clientOptions, accepted bool) {
	if offered.timestamps && !removeTimestamp {
		return offered, true
	}
	expected = clientOptions{scale: noScale}
	if offered.sack && slices.Contains([]int{7, 8}, offered.scale) {
		expected = clientOptions{scale: offered.scale, sack: true}
	}
	offered.timestamps = false
	return expected, !removeTimestamp || expected == offered
}

// runLinuxHandshake connects Linux to the recipe. With removeTimestamp, a middlebox deletes the SYN-ACK's timestamp.
func runLinuxHandshake(t *testing.T, server netip.AddrPort, offered clientOptions, removeTimestamp bool) {
	tun, l := enterNamespace(t), newListener()
	client := startConnect(t, server, offered)

	syn := tun.readSegment(t, func(s segment) bool { return s.SYN })
	inSYN := clientOptions{scale: noScale, sack: syn.SACKPermitted, ecn: syn.ECE && syn.CWR, timestamps: syn.HasTimestamp}
	if syn.HasWindowScale {
		inSYN.scale = int(syn.WindowScale)
	}
	require.Equal(t, offered, inSYN)
	require.NoError(t, l.handleSYN(syn))
	synACK := l.takeOutput(t)
	synACK.HasTimestamp = synACK.HasTimestamp && !removeTimestamp
	tun.writeSegment(t, synACK)

	l.clockMillis += 10
	ack := tun.readSegment(t, func(s segment) bool { return !s.SYN }) // skips retransmitted SYNs
	require.False(t, ack.RST, "Linux rejected the SYN-ACK")
	require.NoError(t, l.handleACK(ack))
	expected, accepted := predictOptions(offered, removeTimestamp)
	if !accepted {
		require.Empty(t, l.acceptQueue)
		tun.writeSegment(t, l.takeOutput(t))
		_, err := client.Read(make([]byte, 1))
		require.ErrorIs(t, err, unix.ECONNRESET)
		return
	}
	require.Empty(t, l.output)
	require.Len(t, l.acceptQueue, 1)
	conn := l.acceptQueue[0]

	// Linux must accept a data segment that is built from the connection's state alone.
	const greeting = "hello"
	data := segment{
		Src: server, Dst: syn.Src, ACK: true, Seq: conn.SndNxt, Ack: conn.RcvNxt, Window: uint16(min(ownWindow>>conn.ReceiveScale, 65535)),
		HasTimestamp: conn.Timestamps, TSVal: l.nowMillis() + conn.TSOffset, TSEcr: conn.TSRecent, Payload: greeting,
	}
	if conn.Timestamps {
		require.Less(t, data.TSVal-synACK.TSVal, uint32(10+64), "the connection continues the SYN-ACK's timestamps")
		require.Equal(t, ack.TSVal, data.TSEcr)
	}
	tun.writeSegment(t, data)
	received := make([]byte, len(greeting))
	_, err := io.ReadFull(client, received)
	require.NoError(t, err)
	assert.Equal(t, greeting, string(received))

	_, err = io.WriteString(client, "reply")
	require.NoError(t, err)
	reply := tun.readSegment(t, func(s segment) bool { return s.Payload != "" })
	assert.Equal(t, [2]uint32{conn.RcvNxt, conn.SndNxt + uint32(len(greeting))}, [2]uint32{reply.Seq, reply.Ack})

	info, actual, serverScale := client.readTCPInfo(t)
	assert.Equal(t, expected, actual, "Linux's options")
	assert.Equal(t, connection{
		SndNxt: synACK.Seq + 1, RcvNxt: syn.Seq + 1, SendMSS: ownMSS, TSOffset: conn.TSOffset, TSRecent: ack.TSVal,
		SendScale: uint8(max(actual.scale, 0)), ReceiveScale: serverScale, SACK: actual.sack, ECN: actual.ecn, Timestamps: actual.timestamps,
	}, conn, "the server's options, against Linux's")
	expectedMSS, expectedWindow := ownMSS, 65535
	if expected.timestamps {
		expectedMSS -= 12
	}
	if expected.scale != noScale {
		expectedWindow = ownWindow
	}
	assert.EqualValues(t, expectedMSS, info.Snd_mss)
	assert.EqualValues(t, expectedWindow, info.Snd_wnd)
}
