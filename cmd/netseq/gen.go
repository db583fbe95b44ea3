package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/netseq/netseq/internal/tooling/flows"
	"github.com/netseq/netseq/md5legacy"
	"github.com/netseq/netseq/secureseq"
	"github.com/netseq/netseq/siphash"
)

var genCommand = command{
	name: "gen", arguments: "[flags] [LOCAL REMOTE | FILE]", summary: "print the numbers for flows",
	help: `Prints the TCP ISN, timestamp offset, DCCP sequence number and port offset of
one flow, or of each flow in FILE or standard input, as its line arrives. A flow
is two fields (address:port) or four (address, port, address, port), local
endpoint first. A header or -columns selects them from other columns. A row
without a flow gets empty numbers. Standard error reports skipped lines.

  netseq gen 192.0.2.1:49152 198.51.100.2:443
  netseq gen -key-file run.key -at 2027-01-02T15:04:05Z flows.csv
  ss -tn | netseq gen -key-file run.key -columns 4,5
  tshark -r capture.pcap -Y 'tcp.flags.syn == 1 && !icmp && !icmpv6' -T fields \
      -E header=y -E occurrence=l -e frame.time_epoch -e ip.src -e ipv6.src \
      -e tcp.srcport -e ip.dst -e ipv6.dst -e tcp.dstport |
    netseq gen -key-file run.key -time-column frame.time_epoch
`,
	define: func(flags *flag.FlagSet) func(console, []string) error {
		o := &genOptions{format: flows.Formats["csv"]}
		flags.Func("key-file", "read the key from this `file`, as keygen writes it (default: a random key)",
			func(s string) error { o.keyFile = &s; return nil })
		flags.Func("at", "the `time`: RFC 3339, or seconds since 1970 with a fraction, or a number of -time-unit (default: now)",
			func(s string) error { o.at = &s; return nil })
		flags.Func("columns", "the flow's two or four `columns`, local endpoint first, by name or by number from 1", func(s string) error {
			if o.columns.Flow = strings.Split(s, ","); len(o.columns.Flow) != 2 && len(o.columns.Flow) != 4 {
				return errors.New("expected two or four comma-separated columns")
			}
			return checkColumns(o.columns.Flow...)
		})
		flags.Func("time-column", "take each row's time from this `column`: RFC 3339, or seconds with a fraction", newColumnSetter(&o.columns.Time))
		defineChoiceFlag(flags, "time-unit", "the `unit` of numbers in -at or the time column", &o.columns.TimeUnit, map[string]string{"s": "s", "ms": "ms", "us": "us", "ns": "ns"})
		flags.Func("host-column", "give each row the key Derive(id), with the id from this `column`", newColumnSetter(&o.columns.Host))
		defineChoiceFlag(flags, "format", "output `format`, csv by default", &o.format, flows.Formats)
		defineChoiceFlag(flags, "timestamps", "timestamp offset `mode`, per-connection by default", &o.config.Timestamps, map[string]secureseq.TimestampMode{
			"per-connection": secureseq.TimestampsPerConnection, "per-host": secureseq.TimestampsPerHost, "off": secureseq.TimestampsOff,
		})
		flags.BoolVar(&o.config.StaticPortOffsets, "static-ports", false, "give 2017's 32-bit port offsets, which never change")
		flags.BoolVar(&o.md5, "md5", false, "use MD5, as Linux did before 2017")
		return o.run
	},
}

type genOptions struct {
	keyFile, at *string // nil only without the flag, so that an empty one is an error
	config      secureseq.Config
	md5         bool
	format      *flows.Format
	columns     flows.Columns
}

func checkColumns(columns ...string) error {
	for i, column := range columns {
		columns[i] = strings.TrimSpace(column)
		if n, err := strconv.Atoi(columns[i]); err == nil && n < 1 || columns[i] == "" || slices.Contains(columns[:i], columns[i]) {
			return errors.New("each column needs a unique name, or a number from 1")
		}
	}
	return nil
}

func newColumnSetter(column *string) func(string) error {
	return func(s string) error { *column = strings.TrimSpace(s); return checkColumns(s) }
}

// Zero is the same in any unit, and 17 digits are too many for any unit but nanoseconds.
var unambiguousNanoseconds = regexp.MustCompile(`^[+-]?(0+|\d{17,})$`)

// setFixedTime gives every flow the time of -at.
func (o *genOptions) setFixedTime() error {
	unit := o.columns.TimeUnit
	if unit == "" && unambiguousNanoseconds.MatchString(*o.at) {
		unit = "ns"
	}
	at, err := flows.ParseTime(*o.at, unit)
	if err != nil && unit == "" && strings.Trim(*o.at, "+-0123456789") == "" {
		return usageError{fmt.Errorf("-at: %w; only 0, and nanoseconds of 17 or more digits, need no unit", err)}
	} else if err != nil {
		return usageError{fmt.Errorf("-at: %w", err)}
	}
	o.config.Now = func() time.Time { return at }
	return nil
}

func (o *genOptions) run(c console, args []string) error {
	switch {
	case o.md5 && o.config.Timestamps == secureseq.TimestampsPerHost:
		return newUsageError("-md5 doesn't support -timestamps per-host")
	case o.md5 && o.columns.Host != "":
		return newUsageError("-md5 doesn't support -host-column, since MD5 has no derived keys")
	case o.at != nil && o.columns.Time != "":
		return newUsageError("-at and -time-column both set the time")
	case o.columns.TimeUnit != "" && o.columns.Time == "" && o.at == nil:
		return newUsageError("-time-unit needs -at or -time-column")
	case len(args) == 2 && (o.columns.Flow != nil || o.columns.Time+o.columns.Host != ""):
		return newUsageError("-columns, -time-column and -host-column need a file, not LOCAL REMOTE")
	case len(args) > 2:
		return newUsageError("gen takes LOCAL REMOTE, or one file, or nothing")
	case len(args) == 2:
		f, err := flows.Parse(args)
		if err != nil || !f.IsComplete() {
			return usageError{cmp.Or(err, errors.New("each endpoint needs an address and a port"))}
		}
		c.in, args = strings.NewReader(fmt.Sprint(f.Local, f.Remote)), nil
	}
	if o.at != nil {
		if err := o.setFixedTime(); err != nil {
			return err
		}
	}
	g, err := o.newGeneratorFunc(c)
	if err != nil {
		return err
	}
	notify := func(note string) { c.printMessage("netseq gen", note) }
	return c.readInput(append(args, "-")[0], func(r io.Reader) error { return o.format.Copy(c.out, r, o.columns, g, notify) })
}

// newGeneratorFunc returns a function that configures the generator for a flow's time and host.
func (o *genOptions) newGeneratorFunc(c console) (func(flows.Flow) flows.Generator, error) {
	key, err := loadKey(c, o.keyFile, o.md5)
	if err != nil {
		return nil, err
	}
	var now time.Time
	if o.columns.Time != "" {
		o.config.Now = func() time.Time { return now }
	}
	if o.md5 {
		g := md5legacy.New(md5legacy.Config{
			Secret: md5legacy.SecretFromBytes([64]byte(key)), Now: o.config.Now, NoTimestamps: o.config.Timestamps == secureseq.TimestampsOff,
		})
		return func(f flows.Flow) flows.Generator { now = f.Time; return g }, nil
	}
	o.config.Key = siphash.KeyFromBytes([16]byte(key))
	g := secureseq.New(o.config)
	return func(f flows.Flow) flows.Generator {
		if now = f.Time; o.columns.Host != "" {
			g.SetKey(o.config.Key.Derive(f.Host))
		}
		return g
	}, nil
}
