// Package syncookie implements TCP SYN cookies (RFC 4987, section 3.6).
//
// A cookie is the sequence number of a SYN-ACK. It lets a listener keep no state for
// a SYN, and recover the client's options from the final ACK.
//
//   - [Responder] performs the whole handshake: MSS, window scale, SACK, ECN,
//     timestamps and replay protection. A TCP stack should use it.
//   - [Jar] encodes only the MSS. It has batch methods, and can reproduce Linux's cookies.
package syncookie
