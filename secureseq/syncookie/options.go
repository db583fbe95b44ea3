package syncookie

// Options are the options of a SYN or SYN-ACK, other than the MSS and the timestamp.
type Options struct {
	HasWindowScale bool
	WindowScale    uint8 // above 14 counts as 14 (RFC 7323, section 2.3)
	SACK, ECN      bool
}

// optionBits are Options in Linux's encoding: four bits of window scale, then SACK and ECN.
type optionBits uint8

const (
	maxWindowScale = 14
	noWindowScale  = 15
	sackBit        = 1 << 4
	ecnBit         = 1 << 5
	optionMask     = 1<<6 - 1
)

func encodeOptions(o Options) optionBits {
	bits := optionBits(noWindowScale)
	if o.HasWindowScale {
		bits = optionBits(min(o.WindowScale, maxWindowScale))
	}
	if o.SACK {
		bits |= sackBit
	}
	if o.ECN {
		bits |= ecnBit
	}
	return bits
}

func (bits optionBits) decode() Options {
	o := Options{SACK: bits&sackBit != 0, ECN: bits&ecnBit != 0}
	if scale := uint8(bits & noWindowScale); scale != noWindowScale {
		o.HasWindowScale, o.WindowScale = true, scale
	}
	return o
}

// embedIn returns the latest timestamp, up to now, that ends in bits.
func (bits optionBits) embedIn(now uint32) uint32 { return now - (now-uint32(bits))&optionMask }

func extractOptionBits(timestamp uint32) optionBits { return optionBits(timestamp & optionMask) }

// EncodeTimestamp returns the TSval for a SYN-ACK, with o in its low six bits, like
// Linux's cookie_init_timestamp. It is 0 to 63 ticks before now, so that the
// connection's later timestamps never decrease.
//
// Call it with the stack's timestamp clock, then add the connection's TSOffset.
//
// This is Linux's scheme, for models of Linux. A [Jar]'s cookie doesn't cover the
// options, so an altered timestamp gives wrong ones. A [Responder]'s cookie does.
func EncodeTimestamp(now uint32, o Options) uint32 { return encodeOptions(o).embedIn(now) }

// DecodeTimestamp recovers the options, like Linux's cookie_timestamp_decode.
// Pass the final ACK's TSecr minus the connection's TSOffset. An ACK without a
// timestamp has no options, so don't call it for one.
func DecodeTimestamp(echoed uint32) Options { return extractOptionBits(echoed).decode() }
