//go:build !purego

package clock

import _ "unsafe" // for go:linkname

// nanotime, unlike time.Since, isn't faked inside a testing/synctest bubble.
//
//go:linkname nanotime runtime.nanotime
func nanotime() int64

var bootNanos = uint64(processStart.UnixNano() - nanotime())

func readSystemClock() uint64 { return bootNanos + uint64(nanotime()) }
