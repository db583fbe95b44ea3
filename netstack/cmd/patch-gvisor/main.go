// Patch-gvisor makes gVisor take its initial sequence numbers, timestamp
// offsets, SYN cookies and ephemeral TCP ports from netseq.
//
// Usage:
//
//	go tool patch-gvisor [DIR]
//
// With no argument, it patches every gVisor in the vendor directory of the current
// module or workspace. If there is no vendor directory, it first runs "go mod vendor"
// or "go work vendor". With DIR, it patches the gVisor there.
//
// It never writes go.mod, go.sum or go.work. A second run changes nothing, and nor
// does a run that fails.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	// The hooks import this. Importing it here keeps it in the user's go.sum and vendor.
	_ "github.com/netseq/netseq/netstack"
)

const usage = `usage: go tool patch-gvisor [DIR]

Makes gVisor take its ISNs, timestamp offsets, SYN cookies and ephemeral TCP ports
from netseq.

With no argument, it patches every gVisor in the vendor directory of this module or
workspace, and creates that directory if there is none. After each change of
dependencies or gVisor imports, run "go mod vendor && go tool patch-gvisor".

With DIR, it patches the gVisor there, such as a fork of gVisor's go branch.

` + markerAdvice

const markerAdvice = `Keep this line in your program, so that it can't be built without the patch:

	const _ netstack.Patched = tcp.PatchedByNetseq
`

func main() {
	// A signal cancels the running go command, so the run fails and is rolled back.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	os.Exit(netseqPatcher.run(ctx, &transaction{rename: os.Rename}, os.Args[1:], os.Stdout, os.Stderr))
}

func (p patcher) run(ctx context.Context, tx *transaction, args []string, stdout, stderr io.Writer) (exitCode int) {
	flags := flag.NewFlagSet("patch-gvisor", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() { fmt.Fprint(stderr, usage) }
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() > 1 || flags.NArg() == 1 && flags.Arg(0) == "":
		flags.Usage()
		return 2
	}

	var report []string
	var err error
	if flags.NArg() == 0 {
		report, err = p.patchVendor(ctx, tx)
	} else {
		report, err = p.patchDirectory(tx, flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(stderr, "patch-gvisor:", errors.Join(err, tx.rollBack()))
		return 1
	}
	for _, line := range report {
		fmt.Fprintln(stdout, line)
	}
	if len(tx.undoLog) > 0 {
		fmt.Fprint(stdout, markerAdvice)
	}
	return 0
}
