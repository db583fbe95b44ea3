package syncookie

// A SYNSegment holds the fields of a client's SYN, as they are in its header.
type SYNSegment struct {
	Seq uint32
	MSS uint16 // 0 if the option is absent, which implies 536 in IPv4 and 1220 in IPv6

	// Options has the window scale and SACK as the client offered them. Set ECN
	// only if the SYN has both ECE and CWR, and the stack supports ECN.
	Options      Options
	HasTimestamp bool
}

// A SYNACKSegment holds the fields of the SYN-ACK to send. The caller adds the
// acknowledgment number, which is the SYN's Seq plus 1, and its own MSS. If
// HasTimestamp is set, the TSecr is the SYN's TSval.
type SYNACKSegment struct {
	Seq uint32 // the cookie

	// Options has the server's own window scale. Send no option that it lacks. A stack
	// that doesn't support window scaling or SACK omits it here, and ignores it in the [Handshake].
	Options      Options
	HasTimestamp bool
	TSVal        uint32 // send it unchanged, since it carries the client's options
}

// An ACKSegment holds the fields of a segment that has ACK set, has neither
// SYN nor RST, and matches no connection. They are as in its header.
type ACKSegment struct {
	Seq, Ack     uint32
	HasTimestamp bool
	TSEcr        uint32
}

// A Handshake holds the client's options, as the SYN-ACK granted them.
type Handshake struct {
	// MSS is the largest of 216, 536, 1140, 1220, 1340, 1440, 1460 and 8940 that
	// is at most the SYN's, or 216 if none is. It limits what the server sends.
	MSS uint16

	// Options has the client's window scale. If HasWindowScale is set, the server's
	// windows are scaled by [ResponderConfig.WindowScale]. Otherwise neither endpoint scales.
	Options      Options
	HasTimestamp bool // the connection uses timestamps
}
