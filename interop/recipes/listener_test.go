package recipes

import "github.com/netseq/netseq/secureseq/syncookie"

func (l *listener) handleSYN(syn segment) error {
	isn, err := l.generator.TCP(syn.Dst, syn.Src)
	if err != nil {
		return err
	}
	reply, err := l.responder.AnswerSYN(syn.Dst, syn.Src, syncookie.SYNSegment{
		Seq: syn.Seq, MSS: syn.MSS, HasTimestamp: syn.HasTimestamp,
		Options: syncookie.Options{
			HasWindowScale: syn.HasWindowScale, WindowScale: syn.WindowScale,
			SACK: syn.SACKPermitted, ECN: syn.ECE && syn.CWR,
		},
	}, l.nowMillis()+isn.TSOffset)
	if err != nil {
		return err
	}
	return l.send(segment{
		Src: syn.Dst, Dst: syn.Src, SYN: true, ACK: true, ECE: reply.Options.ECN,
		Seq: reply.Seq, Ack: syn.Seq + 1, Window: min(ownWindow, 65535),
		MSS: ownMSS, SACKPermitted: reply.Options.SACK,
		HasWindowScale: reply.Options.HasWindowScale, WindowScale: reply.Options.WindowScale,
		HasTimestamp: reply.HasTimestamp, TSVal: reply.TSVal, TSEcr: syn.TSVal,
	})
}

func (l *listener) handleACK(ack segment) error {
	isn, err := l.generator.TCP(ack.Dst, ack.Src)
	if err != nil || l.isAcceptQueueFull() {
		return err
	}
	handshake, err := l.responder.AcceptACK(ack.Dst, ack.Src, syncookie.ACKSegment{
		Seq: ack.Seq, Ack: ack.Ack, HasTimestamp: ack.HasTimestamp, TSEcr: ack.TSEcr,
	})
	if err != nil {
		return l.send(segment{Src: ack.Dst, Dst: ack.Src, RST: true, Seq: ack.Ack})
	}
	conn := connection{
		SndNxt: ack.Ack, RcvNxt: ack.Seq, SendMSS: min(handshake.MSS, ownMSS),
		SACK: handshake.Options.SACK, ECN: handshake.Options.ECN,
		Timestamps: handshake.HasTimestamp, TSOffset: isn.TSOffset, TSRecent: ack.TSVal,
	}
	if handshake.Options.HasWindowScale {
		conn.SendScale, conn.ReceiveScale = handshake.Options.WindowScale, ownScale
	}
	return l.establish(conn, ack) // also processes the ACK's window and data
}
