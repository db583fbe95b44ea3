package recipes

import (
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
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/netseq/netseq/internal/testkit"
)

// ioTimeout is reached only by a failing test.
const ioTimeout = time.Minute

// A tunDevice connects the test to Linux's TCP, which has the addresses 192.0.2.2 and 2001:db8::2.
type tunDevice struct{ file *os.File }

// enterNamespace moves the calling goroutine into a new network namespace, whose only link is the returned device.
func enterNamespace(t *testing.T) tunDevice {
	runtime.LockOSThread() // never unlocked, so no other goroutine runs in the namespace
	file, err := createNamespace()
	testkit.RequireCapability(t, "netns", err)
	t.Cleanup(func() { file.Close() })
	require.NoError(t, file.SetDeadline(time.Now().Add(ioTimeout)))
	return tunDevice{file}
}

func createNamespace() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("unshare: %w", err)
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request, _ := unix.NewIfreq("tun0")
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(fmt.Errorf("TUNSETIFF: %w", err), unix.Close(fd))
	}
	// Linux adds an IPv6 address's local route asynchronously, and drops packets until then, so add it here too.
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(`link set tun0 up
		address add 192.0.2.2/24 dev tun0
		address add 2001:db8::2/64 dev tun0 nodad
		route replace local 2001:db8::2/128 dev tun0
`)
	if output, err := ip.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("ip: %w: %s", err, output), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "tun0"), nil
}

// readSegment returns the next TCP segment that matches. It discards all other packets.
func (d tunDevice) readSegment(t *testing.T, matches func(segment) bool) segment {
	t.Helper()
	packet := make([]byte, 1500)
	for {
		n, err := d.file.Read(packet)
		require.NoError(t, err)
		var ip header.Network = header.IPv6(packet[:n])
		if header.IPVersion(packet) == header.IPv4Version {
			ip = header.IPv4(packet[:n])
		}
		if ip.TransportProtocol() != header.TCPProtocolNumber {
			continue
		}
		if s := parseSegment(ip); matches(s) {
			return s
		}
	}
}

func parseSegment(ip header.Network) segment {
	tcp := header.TCP(ip.Payload())
	flags, options := tcp.Flags(), tcp.ParsedOptions()
	s := segment{
		Src: netip.AddrPortFrom(ip.SourceAddress(), tcp.SourcePort()), Dst: netip.AddrPortFrom(ip.DestinationAddress(), tcp.DestinationPort()),
		SYN: flags.Contains(header.TCPFlagSyn), ACK: flags.Contains(header.TCPFlagAck), RST: flags.Contains(header.TCPFlagRst),
		ECE: flags.Contains(header.TCPFlagEce), CWR: flags.Contains(header.TCPFlagCwr),
		Seq: tcp.SequenceNumber(), Ack: tcp.AckNumber(), Window: tcp.WindowSize(),
		HasTimestamp: options.TS, TSVal: options.TSVal, TSEcr: options.TSEcr, Payload: string(tcp.Payload()),
	}
	if s.SYN {
		synOptions := header.ParseSynOptions(tcp.Options(), s.ACK)
		s.MSS, s.SACKPermitted = synOptions.MSS, synOptions.SACKPermitted
		s.HasWindowScale, s.WindowScale = synOptions.WS >= 0, uint8(max(synOptions.WS, 0))
	}
	return s
}

func (d tunDevice) writeSegment(t *testing.T, s segment) {
	t.Helper()
	src, dst, tcp := s.Src.Addr(), s.Dst.Addr(), encodeSegment(s)
	tcp.SetChecksum(^checksum.Checksum(tcp, header.PseudoHeaderChecksum(header.TCPProtocolNumber, src, dst, uint16(len(tcp)))))
	var packet []byte
	if s.Src.Addr().Is4() {
		ip := make(header.IPv4, header.IPv4MinimumSize)
		ip.Encode(&header.IPv4Fields{TotalLength: uint16(len(ip) + len(tcp)), TTL: 64, Protocol: unix.IPPROTO_TCP, SrcAddr: src, DstAddr: dst})
		ip.SetChecksum(^ip.CalculateChecksum())
		packet = ip
	} else {
		ip := make(header.IPv6, header.IPv6MinimumSize)
		ip.Encode(&header.IPv6Fields{PayloadLength: uint16(len(tcp)), HopLimit: 64, TransportProtocol: unix.IPPROTO_TCP, SrcAddr: src, DstAddr: dst})
		packet = ip
	}
	_, err := d.file.Write(append(packet, tcp...))
	require.NoError(t, err)
}

func encodeSegment(s segment) header.TCP {
	tcp, length := make(header.TCP, header.TCPHeaderMaximumSize), header.TCPMinimumSize
	if s.MSS != 0 {
		length += header.EncodeMSSOption(uint32(s.MSS), tcp[length:])
	}
	if s.HasWindowScale {
		length += header.EncodeWSOption(int(s.WindowScale), tcp[length:])
	}
	if s.SACKPermitted {
		length += header.EncodeSACKPermittedOption(tcp[length:])
	}
	if s.HasTimestamp {
		length += header.EncodeTSOption(s.TSVal, s.TSEcr, tcp[length:])
	}
	length += header.AddTCPOptionPadding(tcp, length)

	fields := header.TCPFields{SrcPort: s.Src.Port(), DstPort: s.Dst.Port(), SeqNum: s.Seq, AckNum: s.Ack, DataOffset: uint8(length), WindowSize: s.Window}
	for flag, isSet := range map[header.TCPFlags]bool{
		header.TCPFlagSyn: s.SYN, header.TCPFlagAck: s.ACK, header.TCPFlagRst: s.RST, header.TCPFlagEce: s.ECE, header.TCPFlagCwr: s.CWR,
	} {
		if isSet {
			fields.Flags |= flag
		}
	}
	tcp.Encode(&fields)
	return append(tcp[:length], s.Payload...)
}
