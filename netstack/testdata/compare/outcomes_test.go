package integration

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// An outcome is how a client ended: one of these constants, or the text of another error.
type outcome string

const (
	served      outcome = "served"
	reset       outcome = "reset" // by a RST, before or after the connection was established
	dialTimeout outcome = "dial timeout"
	ioTimeout   outcome = "I/O timeout"
)

func classifyError(err error) outcome {
	timedOut := errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, unix.ETIMEDOUT)
	switch {
	case err == nil:
		return served
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return reset
	case timedOut && errors.Is(err, errDial):
		return dialTimeout
	case timedOut:
		return ioTimeout
	}
	return outcome(err.Error())
}

// clientCounts has the number of a group's clients with each outcome.
type clientCounts map[outcome]int

func (c clientCounts) total() (n int) {
	for _, count := range c {
		n += count
	}
	return n
}

// An expectation asserts a group's counts. If only the patched server ran, upstream is nil.
type expectation func(t *testing.T, upstream, patched clientCounts)

// expectAll expects every client of the patched server to have outcome o.
func expectAll(o outcome) expectation {
	return func(t *testing.T, _, patched clientCounts) {
		assert.Equal(t, clientCounts{o: patched.total()}, patched, "patched")
	}
}

// expectAllOf expects one outcome for every client of each server.
func expectAllOf(upstreamOutcome, patchedOutcome outcome) expectation {
	return func(t *testing.T, upstream, patched clientCounts) {
		total := patched.total()
		expectCounts(clientCounts{upstreamOutcome: total}, clientCounts{patchedOutcome: total})(t, upstream, patched)
	}
}

func expectCounts(expectedUpstream, expectedPatched clientCounts) expectation {
	return func(t *testing.T, upstream, patched clientCounts) {
		if upstream != nil {
			assert.Equal(t, expectedUpstream, upstream, "upstream")
		}
		assert.Equal(t, expectedPatched, patched, "patched")
	}
}

// expectServedOrReset expects the patched server to serve at least percent% as many clients as
// upstream serves. It must reset the others, so that none waits for a timeout.
func expectServedOrReset(percent int) expectation {
	return func(t *testing.T, upstream, patched clientCounts) {
		assert.GreaterOrEqual(t, 100*patched[served], percent*upstream[served], "patched serves less than %d%% of what upstream serves", percent)
		assert.Equal(t, patched.total(), patched[served]+patched[reset], "clients that patched serves or resets")
	}
}
