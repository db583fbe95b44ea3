//go:build !purego

package sip

import "github.com/dchest/siphash"

func sumLong(s *State, msg []byte) uint64 {
	if len(msg) > maxBytesPerCall {
		return sumInChunks(s, msg)
	}
	h := sumInAssembly(s, msg)
	ClearFrame()
	return h
}

// sumInAssembly passes the key in its frame, which the caller must clear.
//
//go:noinline
//go:nosplit
//go:norace
func sumInAssembly(s *State, msg []byte) uint64 {
	k0, k1 := s.Words()
	return siphash.Hash(k0, k1, msg)
}
