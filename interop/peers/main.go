// Peers times netseq beside lneto's and gVisor's own functions, in the formats of netseq bench.
package main

import (
	"flag"
	"log"
	"os"
	"time"

	"github.com/netseq/netseq/internal/tooling/measure"
	"github.com/netseq/netseq/internal/tooling/report"
)

func main() {
	format := report.Text
	flag.Var(&format, "format", "output `format`: text, markdown, csv, json or go")
	duration := flag.Duration("time", 4*time.Second, "the total `duration` of the run")
	flag.Parse()

	result, err := measure.Run(newGroups(), measure.Options{Duration: *duration})
	if err == nil {
		err = format.Write(os.Stdout, result)
	}
	if err != nil {
		log.Fatal(err)
	}
}
