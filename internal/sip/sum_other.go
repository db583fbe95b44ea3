//go:build !amd64 || purego

package sip

func sumLong(s *State, msg []byte) uint64 { return sumInChunks(s, msg) }
