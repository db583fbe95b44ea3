//go:build !(amd64 || 386) || purego

package sip

import "unsafe"

// Available reports whether this build and processor can run b.
func (b Backend) Available() bool { return b == Portable }

func (b Backend) laneRange() (minLanes, maxLanes int) { return 0, 0 }

func runBatch(*State, *Layout, unsafe.Pointer, unsafe.Pointer, int, int, uint32) {
	panic("sip: runBatch called in a build without batch kernels")
}
