package testkit

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// SkipUnderASan skips a test that measures the heap.
func SkipUnderASan(t *testing.T) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-asan", Value: "true"}) {
		t.Skip("-asan pads allocations, and moves to the heap each variable that an unsafe.Pointer points to")
	}
}

// AssertNoAllocation fails the test if f allocates, on average over runs calls.
func AssertNoAllocation(t *testing.T, runs int, f func()) {
	t.Helper()
	SkipUnderASan(t)
	assert.Zero(t, testing.AllocsPerRun(runs, f))
}
