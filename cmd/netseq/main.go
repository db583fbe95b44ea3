// Netseq is the library's command. It times the library on your machine, and it
// prints the library's numbers for programs that aren't written in Go.
//
// Run netseq help for the list of commands. docs/command.md is the manual.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// A console holds the process's standard streams.
type console struct {
	in       io.Reader
	out, err io.Writer
}

// readInput calls read on the named file, or on standard input for "-", and adds the name to its error.
func (c console) readInput(name string, read func(io.Reader) error) (err error) {
	if name == "-" {
		name = "standard input"
	} else if f, err := os.Open(name); err != nil {
		return err
	} else {
		defer f.Close()
		c.in = f
	}
	if err = read(c.in); err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return err
}

// statFile returns nil unless w is an open file.
func statFile(w io.Writer) os.FileInfo {
	f, _ := w.(*os.File)
	info, _ := f.Stat() // a nil file is an error, not a panic
	return info
}

// A command declares its flags, and returns the function to run after they are parsed.
type command struct {
	name, arguments, summary string
	help                     string
	define                   func(*flag.FlagSet) func(c console, args []string) error
}

var commands = []command{benchCommand, reportCommand, offloadCommand, keygenCommand, genCommand, versionCommand}

// A usageError is an error in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func newUsageError(message string) error { return usageError{errors.New(message)} }

const exitFailure, exitUsage = 1, 2

func main() { os.Exit(run(console{os.Stdin, os.Stdout, os.Stderr}, os.Args[1:])) }

func run(c console, args []string) (status int) {
	if len(args) == 0 {
		listCommands(c.err)
		return exitUsage
	}
	name, args := args[0], args[1:]
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, name) {
		if len(args) == 0 {
			listCommands(c.out)
			return 0
		}
		name, args = args[0], []string{"-h"}
	}
	i := slices.IndexFunc(commands, func(cmd command) bool { return cmd.name == name })
	if i < 0 {
		c.printMessage("netseq", fmt.Sprintf("unknown command %q", name))
		listCommands(c.err)
		return exitUsage
	}

	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	action := commands[i].define(flags)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(c.out, "usage: netseq %s %s\n\n%s\n", name, commands[i].arguments, commands[i].help)
		flags.SetOutput(c.out)
		flags.PrintDefaults()
		return 0
	case err != nil:
		err = usageError{err}
	case slices.ContainsFunc(flags.Args(), isFlag) && !slices.Contains(args, "--"):
		err = newUsageError("flags go before the other arguments")
	default:
		err = action(c, flags.Args())
	}
	if err == nil {
		return 0
	}
	c.printMessage("netseq "+name, err.Error())
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(c.err, "See netseq help %s.\n", name)
		return exitUsage
	}
	return exitFailure
}

// defineChoiceFlag declares a flag that takes one of the keys of values.
func defineChoiceFlag[T any](flags *flag.FlagSet, name, usage string, chosen *T, values map[string]T) {
	names := strings.Join(slices.Sorted(maps.Keys(values)), ", ")
	flags.Func(name, usage+": one of "+names, func(s string) error {
		value, ok := values[s]
		if *chosen = value; !ok {
			return errors.New("not one of " + names)
		}
		return nil
	})
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// longQuote matches the start of a long piece of quoted input, and the rest of it.
var longQuote = regexp.MustCompile(`("(?:[^"\\]|\\.){200})(?:[^"\\]|\\.)+"`)

// printMessage writes to standard error. It redacts keys before it truncates quotations, which could split a key.
func (c console) printMessage(prefix, message string) {
	fmt.Fprintf(c.err, "%s: %s\n", prefix, longQuote.ReplaceAllString(redactKeys(message), `$1…"`))
}

func listCommands(w io.Writer) {
	fmt.Fprint(w, "usage: netseq COMMAND [flags] [arguments]\n\n")
	for _, cmd := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", cmd.name, cmd.summary)
	}
	fmt.Fprint(w, "\nFor flags and examples, see netseq help COMMAND.\n")
}

var versionCommand = command{
	name: "version", summary: "print the version",
	help: "Prints the version of netseq and of the Go that built it.\n",
	define: func(*flag.FlagSet) func(console, []string) error {
		return func(c console, args []string) error {
			if len(args) > 0 {
				return newUsageError("version takes no arguments")
			}
			_, err := fmt.Fprintf(c.out, "netseq %s %s %s/%s\n", measure.ReadBuild().Netseq, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}
	},
}
