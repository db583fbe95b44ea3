package reference

import (
	"net/netip"
	"slices"
)

// TCPOptions are the options of a SYN that a [Responder] can retain, other than the MSS and the timestamp.
type TCPOptions struct {
	HasWindowScale bool
	WindowScale    uint8
	SACK, ECN      bool
}

// encode returns the window scale, or 15 for none, plus 16 for SACK and 32 for ECN.
func (o TCPOptions) encode() (optionBits uint8) {
	optionBits = 15
	if o.HasWindowScale {
		optionBits = min(o.WindowScale, 14)
	}
	if o.SACK {
		optionBits += 16
	}
	if o.ECN {
		optionBits += 32
	}
	return optionBits
}

func decodeOptions(optionBits uint8) (o TCPOptions) {
	if optionBits%16 != 15 {
		o.HasWindowScale, o.WindowScale = true, optionBits%16
	}
	o.SACK, o.ECN = optionBits/16%2 == 1, optionBits/32 == 1
	return o
}

// optionsWithoutTimestamp are the only option sets that a cookie retains without a timestamp.
var optionsWithoutTimestamp = []TCPOptions{
	{HasWindowScale: true, WindowScale: 8, SACK: true},
	{HasWindowScale: true, WindowScale: 7, SACK: true},
	{},
}

// A Responder is the formula of syncookie.Responder. It has no replay cache and no idle check.
type Responder Key

// A SYN holds the fields of a SYN segment.
type SYN struct {
	Seq          uint32
	MSS          uint16
	Options      TCPOptions
	HasTimestamp bool
}

// An ACK holds the fields of a handshake's final segment.
type ACK struct {
	Seq, Ack     uint32
	HasTimestamp bool
	TSEcr        uint32
}

// An Answer is a cookie with the client's options that it retains.
type Answer struct {
	Cookie  uint32
	MSS     uint16
	Options TCPOptions
	TSVal   uint32 // the SYN-ACK's, or 0 if the SYN has no timestamp
}

func (r Responder) computeCookie(local, remote netip.AddrPort, clientSeq, n uint32, optionBits uint8) uint32 {
	message := slices.Concat(local.Addr().Unmap().AsSlice(), remote.Addr().Unmap().AsSlice())
	message = be.AppendUint16(message, local.Port())
	message = be.AppendUint16(message, remote.Port())
	message = le.AppendUint32(message, clientSeq)
	message = le.AppendUint32(message, n)
	message = append(message, optionBits)
	return uint32(Key(r).Hash(message))<<4 | n%16
}

// AnswerSYN returns the answer to syn at ns nanoseconds since 1970, when the server's timestamp is tsVal.
func (r Responder) AnswerSYN(local, remote netip.AddrPort, syn SYN, tsVal uint32, ns uint64) (answer Answer) {
	offered := decodeOptions(syn.Options.encode())
	if syn.HasTimestamp {
		answer.Options, answer.TSVal = offered, tsVal
		for answer.TSVal%64 != uint32(offered.encode()) {
			answer.TSVal--
		}
	} else if offered.ECN = false; slices.Contains(optionsWithoutTimestamp, offered) {
		answer.Options = offered
	}
	mssIndex := findMSSIndex(mssTable[:], syn.MSS, !local.Addr().Unmap().Is4())
	answer.MSS = mssTable[mssIndex]
	answer.Cookie = r.computeCookie(local, remote, syn.Seq, 8*uint32(ns>>37)+mssIndex, answer.Options.encode())
	return answer
}

// ValidateACK searches the cookies that are valid at ns for the one that ack acknowledges.
// It returns that cookie's MSS and options, or an MSS of 0. The sum of ns and 2 s must not overflow.
func (r Responder) ValidateACK(local, remote netip.AddrPort, ack ACK, ns uint64) (mss uint16, options TCPOptions) {
	candidates := optionsWithoutTimestamp
	if ack.HasTimestamp {
		candidates = []TCPOptions{decodeOptions(uint8(ack.TSEcr % 64))}
	}
	newestCount := uint32((ns + 2e9) >> 37)
	for _, options := range candidates {
		for _, count := range []uint32{newestCount, newestCount - 1} {
			for mssIndex, mss := range mssTable {
				if r.computeCookie(local, remote, ack.Seq-1, 8*count+uint32(mssIndex), options.encode()) == ack.Ack-1 {
					return mss, options
				}
			}
		}
	}
	return 0, TCPOptions{}
}
