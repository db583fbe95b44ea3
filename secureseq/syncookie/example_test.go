package syncookie_test

import (
	"fmt"
	"net/netip"

	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/secureseq/syncookie"
	"github.com/netseq/netseq/siphash"
)

func ExampleResponder() {
	responder := syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: 5})
	server, client := netip.MustParseAddrPort("[2001:db8::1]:443"), netip.MustParseAddrPort("[2001:db8::2]:49152")

	// A SYN arrives when the server's timestamp is 100,000.
	syn := syncookie.SYNSegment{
		Seq: 1000, MSS: 1440, HasTimestamp: true,
		Options: syncookie.Options{HasWindowScale: true, WindowScale: 10, SACK: true},
	}
	synACK, err := responder.AnswerSYN(server, client, syn, 100_000)
	if err != nil {
		panic(err)
	}
	fmt.Printf("server: %+v\n", synACK.Options)

	// The final ACK arrives.
	ack := syncookie.ACKSegment{Seq: syn.Seq + 1, Ack: synACK.Seq + 1, HasTimestamp: true, TSEcr: synACK.TSVal}
	handshake, err := responder.AcceptACK(server, client, ack)
	if err != nil {
		panic(err)
	}
	fmt.Printf("client: %+v, MSS %d\n", handshake.Options, handshake.MSS)
	// Output:
	// server: {HasWindowScale:true WindowScale:5 SACK:true ECN:false}
	// client: {HasWindowScale:true WindowScale:10 SACK:true ECN:false}, MSS 1440
}

func ExampleResponder_AnswerSYN() {
	responder := syncookie.NewResponder(syncookie.ResponderConfig{WindowScale: 5})
	server, client := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("198.51.100.2:49152")

	// Without a timestamp, a cookie retains the options only for SACK with a scale of 7 or 8.
	for _, scale := range []uint8{8, 10} {
		syn := syncookie.SYNSegment{Seq: 1000, MSS: 1460, Options: syncookie.Options{HasWindowScale: true, WindowScale: scale, SACK: true}}
		synACK, err := responder.AnswerSYN(server, client, syn, 0)
		fmt.Printf("%+v %v\n", synACK.Options, err)
	}
	// Output:
	// {HasWindowScale:true WindowScale:5 SACK:true ECN:false} <nil>
	// {HasWindowScale:false WindowScale:0 SACK:false ECN:false} <nil>
}

func ExampleResponder_AcceptACK() {
	var responder syncookie.Responder
	server, client := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("198.51.100.2:49152")
	synACK, err := responder.AnswerSYN(server, client, syncookie.SYNSegment{Seq: 1000, MSS: 1400}, 0)
	if err != nil {
		panic(err)
	}

	// A segment that follows 100 lost bytes arrives, then the final ACK, and then a duplicate of it.
	for _, seq := range []uint32{1101, 1001, 1001} {
		handshake, err := responder.AcceptACK(server, client, syncookie.ACKSegment{Seq: seq, Ack: synACK.Seq + 1})
		fmt.Println(handshake.MSS, err)
	}
	// Output:
	// 0 syncookie: ACK has no valid cookie
	// 1340 <nil>
	// 1340 syncookie: ACK has a cookie that was already accepted
}

func ExampleResponder_ValidateACK() {
	var responder syncookie.Responder
	server, client := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("198.51.100.2:49152")
	synACK, err := responder.AnswerSYN(server, client, syncookie.SYNSegment{Seq: 1000, MSS: 1460}, 0)
	if err != nil {
		panic(err)
	}
	ack := syncookie.ACKSegment{Seq: 1001, Ack: synACK.Seq + 1}

	// The accept queue is full, so the stack drops a valid ACK. Its cookie remains unused.
	_, err = responder.ValidateACK(server, client, ack)
	fmt.Println(err)

	// The client retransmits, and the queue now has room.
	_, err = responder.AcceptACK(server, client, ack)
	fmt.Println(err)
	// Output:
	// <nil>
	// <nil>
}

func ExampleResponder_Key() {
	server, client := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("198.51.100.2:49152")
	first := syncookie.NewResponder(syncookie.ResponderConfig{SharedKey: true})
	second := syncookie.NewResponder(syncookie.ResponderConfig{SharedKey: true, Key: first.Key()})

	// One host answers the SYN, and another receives the ACK.
	synACK, err := first.AnswerSYN(server, client, syncookie.SYNSegment{Seq: 1000, MSS: 1460}, 0)
	if err != nil {
		panic(err)
	}
	handshake, err := second.AcceptACK(server, client, syncookie.ACKSegment{Seq: 1001, Ack: synACK.Seq + 1})
	fmt.Println(handshake.MSS, err)
	// Output: 1460 <nil>
}

func ExampleJar_Make() {
	var jar syncookie.Jar
	server, client := netip.MustParseAddrPort("[2001:db8::1]:443"), netip.MustParseAddrPort("[2001:db8::2]:49152")

	// A SYN arrives with sequence number 1000. The cookie is the SYN-ACK's.
	cookie, _, err := jar.Make(server, client, 1000, 1440)
	if err != nil {
		panic(err)
	}

	// The final ACK arrives.
	seq, ack := uint32(1001), cookie+1
	fmt.Println(jar.Check(server, client, seq-1, ack-1))
	// Output: 1440 true <nil>
}

func ExampleJar_Check4() {
	tuple := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 443,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 49152,
	}
	var jar syncookie.Jar
	cookie, _ := jar.Make4(tuple, 1000, 1400)
	fmt.Println(jar.Check4(tuple, 1000, cookie))
	fmt.Println(jar.Check4(tuple, 1000, cookie+100))
	// Output:
	// 1340 true
	// 0 false
}

func ExampleJar_MakeBatch4() {
	tuple := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 443,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 49152,
	}
	var jar syncookie.Jar
	syns := []syncookie.SYN[secureseq.Tuple4]{{Tuple: tuple, ClientSeq: 1000, ClientMSS: 1460}}
	replies := make([]syncookie.Reply, len(syns))
	jar.MakeBatch4(replies, syns)

	acks := []syncookie.ACK[secureseq.Tuple4]{
		{Tuple: tuple, ClientSeq: 1000, Cookie: replies[0].Cookie},
		{Tuple: tuple, ClientSeq: 1000, Cookie: replies[0].Cookie + 100},
	}
	mss := make([]uint16, len(acks))
	jar.CheckBatch4(mss, acks)
	fmt.Println(mss)
	// Output: [1460 0]
}

func ExampleJar_Keys() {
	tuple := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 443,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 49152,
	}
	var one syncookie.Jar
	other := syncookie.New(syncookie.Config{Keys: one.Keys()})
	cookie, _ := one.Make4(tuple, 1000, 1460)
	fmt.Println(other.Check4(tuple, 1000, cookie))
	// Output: 1460 true
}

func ExampleEncodeTimestamp() {
	const now, tsOffset = 100_000, 12345
	tsVal := syncookie.EncodeTimestamp(now, syncookie.Options{HasWindowScale: true, WindowScale: 7, SACK: true}) + tsOffset

	tsEcr := tsVal // as the final ACK echoes it
	fmt.Printf("%+v\n", syncookie.DecodeTimestamp(tsEcr-tsOffset))
	// Output: {HasWindowScale:true WindowScale:7 SACK:true ECN:false}
}

func ExampleJar_Active() {
	tuple := secureseq.Tuple4{
		Local: [4]byte{192, 0, 2, 1}, LocalPort: 443,
		Remote: [4]byte{198, 51, 100, 2}, RemotePort: 49152,
	}
	// A jar that was given its key checks every ACK, so its caller can test Active first.
	jar := syncookie.New(syncookie.Config{Keys: [2]siphash.Key{siphash.NewKey()}})
	fmt.Println(jar.Active())
	jar.Make4(tuple, 1000, 1460)
	fmt.Println(jar.Active())
	// Output:
	// false
	// true
}
