//go:build !purego

package sip

import "unsafe"

// laneRange returns the lane counts of b's batch kernels, which exist for each power of two in the range.
func (b Backend) laneRange() (minLanes, maxLanes int) {
	switch b {
	case AVX512:
		return 4, 32
	case AVX2:
		return 4, 8
	}
	return 0, 0
}

// runBatch is not inlined because its stack check is a long batch's preemption point.
//
//go:noinline
func runBatch(s *State, l *Layout, dst, src unsafe.Pointer, lanes, passes int, addend uint32) {
	switch {
	case lanes == 32:
		batchAVX512x32(s, l, dst, src, passes, addend)
	case lanes == 16:
		batchAVX512x16(s, l, dst, src, passes, addend)
	case lanes == 8 && s.backend == AVX512:
		batchAVX512x8(s, l, dst, src, passes, addend)
	case lanes == 8:
		batchAVX2x8(s, l, dst, src, passes, addend)
	case s.backend == AVX512:
		batchAVX512x4(s, l, dst, src, passes, addend)
	default:
		batchAVX2x4(s, l, dst, src, passes, addend)
	}
}

//go:noescape
func batchAVX512x32(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)

//go:noescape
func batchAVX512x16(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)

//go:noescape
func batchAVX512x8(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)

//go:noescape
func batchAVX512x4(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)

//go:noescape
func batchAVX2x8(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)

//go:noescape
func batchAVX2x4(s *State, l *Layout, dst, src unsafe.Pointer, passes int, addend uint32)
