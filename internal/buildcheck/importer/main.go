// Importer uses every public library package, for .ci/garble. It prints results
// that depend only on fixed inputs, and fails if the built-in clock is wrong.
package main

import (
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/netstack"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/ephemeral"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

// batchLength is not a multiple of any lane count, so a batch uses several kernels.
const batchLength = 61

var key = siphash.KeyFromBytes([16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

func getFixedTime() time.Time { return time.Unix(1_800_000_000, 0) }

func main() {
	log.SetFlags(0)
	printHashes()
	printBatch()
	printConnection(netip.MustParseAddrPort("192.0.2.1:49152"), netip.MustParseAddrPort("198.51.100.2:443"))
	printConnection(netip.MustParseAddrPort("[2001:db8::1]:49152"), netip.MustParseAddrPort("[2001:db8::2]:443"))
	checkBuiltInClock()
}

func printHashes() {
	data := make([]byte, 1500)
	for i := range data {
		data[i] = byte(i)
	}
	fmt.Printf("siphash %x %x\n", key.Sum64(data[:15]), key.Sum64(data))
	generator := md5legacy.New(md5legacy.Config{Secret: md5legacy.SecretFromBytes([64]byte(data)), Now: getFixedTime})
	fmt.Println("md5legacy", generator.TCPSequenceNumber(secureseq.Tuple4{LocalPort: 49152}))
}

func printBatch() {
	tuples, isns := make([]secureseq.Tuple6, batchLength), make([]secureseq.ISN, batchLength)
	for i := range tuples {
		tuples[i] = secureseq.Tuple6{Local: [16]byte{15: byte(i)}, RemotePort: uint16(i)}
	}
	secureseq.New(secureseq.Config{Key: key, Now: getFixedTime}).TCPv6SequenceNumbers(isns, tuples)
	fmt.Println("batch", isns)
}

func printConnection(local, remote netip.AddrPort) {
	generator := secureseq.New(secureseq.Config{Key: key, Now: getFixedTime})
	isn, err := generator.TCP(local, remote)
	exitOnError(err)
	picker, err := ephemeral.NewPicker(ephemeral.Config{Generator: generator})
	exitOnError(err)
	port, err := picker.Pick(local.Addr(), remote, func(uint16) (bool, error) { return true, nil })
	exitOnError(err)
	cookie, mss, err := syncookie.New(syncookie.Config{Keys: [2]siphash.Key{key}, Now: getFixedTime}).Make(local, remote, 1, 1460)
	exitOnError(err)
	responder := syncookie.NewResponder(syncookie.ResponderConfig{Key: key, Now: getFixedTime})
	synACK, err := responder.AnswerSYN(local, remote, syncookie.SYNSegment{Seq: 1, MSS: 1460}, 0)
	exitOnError(err)
	handshake, err := responder.AcceptACK(local, remote, syncookie.ACKSegment{Seq: 2, Ack: synACK.Seq + 1})
	exitOnError(err)
	stackGenerator := netstack.NewISNGenerator(&[16]byte{1}, func() time.Duration { return time.Hour })
	stackISN := stackGenerator.ISN(netstack.Tuple{Local: local, Remote: remote})
	fmt.Println("connection", isn, port, cookie, mss, synACK.Seq, handshake.MSS, stackISN)
}

// checkBuiltInClock compares the built-in clock with time.Now over several calibration intervals.
func checkBuiltInClock() {
	const duration, tolerance = 500 * time.Millisecond, 10 * time.Millisecond
	generator := secureseq.Default()
	var previous time.Time
	for start := time.Now(); time.Since(start) < duration; {
		before, now, after := time.Now(), generator.Now(), time.Now()
		if now.Before(previous) || before.Sub(now) > tolerance || now.Sub(after) > tolerance {
			log.Fatalf("built-in clock = %v, previous reading = %v, system clock between %v and %v", now, previous, before, after)
		}
		previous = now
	}
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
