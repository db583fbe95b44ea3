package bench

import (
	"fmt"

	"github.com/netseq/netseq/internal/tooling/measure"
)

func (in *inputs) newHashGroups() []measure.Group {
	k := in.key
	fixed := []struct {
		size int
		measure.Case
	}{
		{4, measure.NewCase("Sum1u32", func(n int) {
			for i := range uint32(n) {
				sink += k.Sum1u32(i)
			}
		})},
		{8, measure.NewCase("Sum2u32", func(n int) {
			for i := range uint32(n) {
				sink += k.Sum2u32(i, i)
			}
		})},
		{12, measure.NewCase("Sum3u32", func(n int) {
			for i := range uint32(n) {
				sink += k.Sum3u32(i, i, i)
			}
		})},
		{16, measure.NewCase("Sum4u32", func(n int) {
			for i := range uint32(n) {
				sink += k.Sum4u32(i, i, i, i)
			}
		})},
		{8, measure.NewCase("Sum1u64", func(n int) {
			for i := range uint64(n) {
				sink += k.Sum1u64(i)
			}
		})},
		{16, measure.NewCase("Sum2u64", func(n int) {
			for i := range uint64(n) {
				sink += k.Sum2u64(i, i)
			}
		})},
		{24, measure.NewCase("Sum3u64", func(n int) {
			for i := range uint64(n) {
				sink += k.Sum3u64(i, i, i)
			}
		})},
		{32, measure.NewCase("Sum4u64", func(n int) {
			for i := range uint64(n) {
				sink += k.Sum4u64(i, i, i, i)
			}
		})},
	}
	var groups []measure.Group
	for _, f := range fixed {
		groups = append(groups, measure.Group{ID: "fixed", Title: "one message of a fixed size", Cases: []measure.Case{
			in.newDchestLoopCase("dchest_for_"+f.Name, tupleCount, f.size), withTargets(f.Case, 1.1, 2.4),
		}})
	}
	for _, size := range []int{8, 13, 31, 64} {
		batch := func(dst []uint64, messages []byte) { k.SumBatch(dst, messages, size) }
		groups = append(groups, in.newMessageGroup("SumBatch", size, selectAVX512Target(4), batch))
	}
	const packetSize = 1500
	return append(groups, in.newMessageGroup("Sum64_loop", packetSize, 0, func(dst []uint64, messages []byte) {
		for i := range dst {
			dst[i] = k.Sum64(messages[i*packetSize:][:packetSize])
		}
	}))
}

// newMessageGroup times hashAll on batchSize messages of size bytes each.
func (in *inputs) newMessageGroup(name string, size int, amd64Target float64, hashAll func(dst []uint64, messages []byte)) measure.Group {
	messages, dst, prefix := in.randomBytes(batchSize*size), make([]uint64, batchSize), fmt.Sprintf("%dx%d/", batchSize, size)
	return measure.Group{ID: "sum", Title: "messages × bytes in each", Cases: []measure.Case{
		in.newDchestLoopCase(prefix+"dchest_loop", batchSize, size),
		withTargets(measure.NewCase(prefix+name, func(n int) {
			for range n {
				hashAll(dst, messages)
			}
		}).WithItemCount(batchSize), amd64Target, 0),
	}}
}

// newDchestLoopCase hashes count messages of size bytes each with dchest/siphash.
func (in *inputs) newDchestLoopCase(name string, count, size int) measure.Case {
	messages, dst, key := in.randomBytes(count*size), make([]uint64, count), in.referenceKey
	return measure.NewCase(name, func(n int) {
		for range n {
			for i := range dst {
				dst[i] = key.Hash(messages[i*size:][:size])
			}
		}
	}).WithItemCount(count)
}
