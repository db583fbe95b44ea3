// Package netstack holds the logic that a patched gVisor calls. The command
// patch-gvisor adds thin hooks to gVisor's package tcp, and the hooks call the
// types here. Your own code needs only [Patched].
//
// The package imports no gVisor, so it serves any version or fork, and never
// forces an upgrade. Its other names belong to the hooks, and change with [Revision].
//
//   - [ISNGenerator] gives a stack its initial sequence numbers and timestamp offsets.
//   - [PortAllocator] chooses a stack's ephemeral TCP ports.
//   - [CookieResponder] makes and validates the SYN cookies of one listener or forwarder.
//   - [Admission] decides which clients a forwarder serves, and when it sends cookies.
//   - [AcceptQueue] holds a forwarder's connections by cookie until their handlers run.
package netstack

import "time"

// Patched is the type of the constant that the patch adds to gVisor's package
// tcp. "go mod vendor" silently removes the patch, so put this line in your program:
//
//	const _ netstack.Patched = tcp.PatchedByNetseq
//
// It fails to compile without the patch, and it keeps this package among your dependencies.
type Patched bool

// Revision numbers the patch. The hooks assert it, so a gVisor that holds
// another revision fails to compile until patch-gvisor has run again.
const Revision = 3

// A Clock reads a stack's monotonic clock, which tests fake and checkpoints restore.
type Clock func() time.Duration

func (c Clock) readTime() time.Time { return time.Unix(0, int64(c())) }
