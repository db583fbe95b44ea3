package integration

import (
	"bytes"
	"context"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// A packet is an IP packet that holds a TCP segment.
type packet struct {
	bytes []byte
	ip    header.Network
	header.TCP
}

func parsePacket(b []byte) (p packet, ok bool) {
	p = packet{bytes: b, ip: header.IPv4(b)}
	if header.IPVersion(b) == header.IPv6Version {
		p.ip = header.IPv6(b)
	}
	p.TCP = p.ip.Payload()
	return p, p.ip.TransportProtocol() == header.TCPProtocolNumber
}

func isClientAddress(a stackAddress) bool { return a == toAddress(v4.peer) || a == toAddress(v6.peer) }

func (p packet) isFromClient() bool { return isClientAddress(p.ip.SourceAddress()) }
func (p packet) isSYN() bool        { return p.Flags() == syn }
func (p packet) isSYNACK() bool     { return p.Flags() == syn|ack }
func (p packet) isClientACK() bool {
	return p.isFromClient() && p.Flags() == ack && len(p.Payload()) == 0
}
func (p packet) isClientData() bool { return p.isFromClient() && len(p.Payload()) > 0 }

// A flowID identifies a client's connection.
type flowID struct {
	address stackAddress
	port    uint16
}

func (p packet) flow() flowID {
	if p.isFromClient() {
		return flowID{p.ip.SourceAddress(), p.SourcePort()}
	}
	return flowID{p.ip.DestinationAddress(), p.DestinationPort()}
}

// stripOption overwrites an option with no-ops, as a middlebox may.
func (p packet) stripOption(kind byte) {
	for rest := p.Options(); len(rest) > 1 && rest[0] != header.TCPOptionEOL; {
		size := 1
		if rest[0] != header.TCPOptionNOP {
			size = int(rest[1])
		}
		if rest[0] == kind {
			copy(rest, bytes.Repeat([]byte{header.TCPOptionNOP}, size))
		}
		rest = rest[size:]
	}
	p.SetChecksum(0)
	pseudo := header.PseudoHeaderChecksum(header.TCPProtocolNumber, p.ip.SourceAddress(), p.ip.DestinationAddress(), uint16(len(p.TCP)))
	p.SetChecksum(^checksum.Checksum(p.TCP, pseudo))
}

// A fault may modify a packet. It returns the extra delay of each copy to deliver, so nil drops the packet.
type fault func(packet) (delays []time.Duration)

var noDelay = []time.Duration{0}

func passPacket(packet) []time.Duration { return noDelay }

// newFirstPacketFault applies delays to the first packet of each flow that matches.
func newFirstPacketFault(matches func(packet) bool, delays []time.Duration) fault {
	applied := map[flowID]bool{}
	return func(p packet) []time.Duration {
		if !matches(p) || applied[p.flow()] {
			return noDelay
		}
		applied[p.flow()] = true
		return delays
	}
}

func newDropFault(matches func(packet) bool) fault {
	return func(p packet) []time.Duration {
		if matches(p) {
			return nil
		}
		return noDelay
	}
}

func newStripFault(matches func(packet) bool, optionKind byte) fault {
	return func(p packet) []time.Duration {
		if matches(p) {
			p.stripOption(optionKind)
		}
		return noDelay
	}
}

// An emulatedLink carries packets between the clients and the server.
type emulatedLink struct {
	ctx     context.Context
	delay   time.Duration // in each direction
	bitRate int           // of the uplink, from the server; 0 is unlimited

	// packetGap separates deliveries. In virtual time, a stack then processes each packet
	// before the next arrives, so results don't depend on how goroutines are scheduled.
	packetGap time.Duration

	mu           sync.Mutex // also serializes calls of fault, which may keep state
	fault        fault
	uplinkFreeAt time.Time
}

// maxUplinkBacklog is the queueing delay at which a rate-limited uplink drops packets.
const maxUplinkBacklog = 100 * time.Millisecond

// stallUplink holds all that the server sends during the next d.
func (l *emulatedLink) stallUplink(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uplinkFreeAt = time.Now().Add(d)
}

func (l *emulatedLink) setFault(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
}

func (l *emulatedLink) applyFault(p packet) []time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault == nil || !isClientAddress(p.flow().address) {
		return noDelay
	}
	return l.fault(p)
}

// scheduleArrival returns when p arrives, or false if it is dropped.
func (l *emulatedLink) scheduleArrival(p packet) (time.Time, bool) {
	now := time.Now()
	if p.isFromClient() {
		return now.Add(l.delay), true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	backlog := max(l.uplinkFreeAt.Sub(now), 0)
	if l.bitRate > 0 {
		if backlog > maxUplinkBacklog {
			return time.Time{}, false
		}
		backlog += time.Duration(8*len(p.bytes)) * time.Second / time.Duration(l.bitRate)
		l.uplinkFreeAt = now.Add(backlog)
	}
	return now.Add(backlog + l.delay), isClientAddress(p.flow().address) // no host has a spoofed address
}

// startDelayQueue returns the input of one direction. Packets without an extra delay stay in order.
func (l *emulatedLink) startDelayQueue(deliver func([]byte)) (send func([]byte)) {
	type queuedPacket struct {
		bytes   []byte
		arrival time.Time
	}
	queue := make(chan queuedPacket, 1<<14)
	enqueue := func(p packet) {
		if arrival, ok := l.scheduleArrival(p); ok {
			select {
			case queue <- queuedPacket{p.bytes, arrival}:
			default:
			}
		}
	}
	go func() {
		for {
			select {
			case p := <-queue:
				if sleepUnlessDone(l.ctx, time.Until(p.arrival)) {
					deliver(p.bytes)
					sleepUnlessDone(l.ctx, l.packetGap)
				}
			case <-l.ctx.Done():
				return
			}
		}
	}()
	return func(b []byte) {
		p, ok := parsePacket(b)
		if !ok {
			return
		}
		for _, delay := range l.applyFault(p) {
			if delay == 0 {
				enqueue(p)
			} else {
				time.AfterFunc(delay, func() { enqueue(p) })
			}
		}
	}
}

// sleepUnlessDone sleeps for d, and returns false as soon as ctx is done.
func sleepUnlessDone(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

const ethernetMTU = 1500

// attachToLink makes h dual-stack, and passes each packet that it sends to send.
func (h *host) attachToLink(secondFamily family, send func([]byte)) {
	h.addAddress(secondFamily)
	h.link.SetMTU(ethernetMTU)
	h.link.AddNotify(&packetRelay{h, func(b []byte) { send(bytes.Clone(b)) }})
}
