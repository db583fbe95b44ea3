package netstack_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/netseq/netseq/netstack"
)

func newAcceptQueue(handlerLimit int) *netstack.AcceptQueue {
	return netstack.NewAcceptQueue(handlerLimit, func(delay time.Duration, f func()) func() bool { return time.AfterFunc(delay, f).Stop })
}

func TestHandlersStartInOrderAsSlotsAreReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const handlerLimit, capacity = 10, 1024
		queue := newAcceptQueue(handlerLimit)
		var startedCount, latestIndex atomic.Int32
		for i := range int32(handlerLimit + capacity) {
			require.False(t, queue.IsFull(), "after %d connections", i)
			queue.Enqueue(func() { startedCount.Add(1); latestIndex.Store(i) }, func() { t.Error("timeout", i) })
		}
		assert.True(t, queue.IsFull())
		synctest.Wait()
		assert.EqualValues(t, handlerLimit, startedCount.Load())

		for i := range capacity {
			queue.ReleaseSlot()
			synctest.Wait()
			require.EqualValues(t, handlerLimit+i, latestIndex.Load())
			require.False(t, queue.IsFull())
		}
		time.Sleep(time.Hour) // a running handler has no timeout
	})
}

func TestQueuedConnectionTimesOutAfter180Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newAcceptQueue(1)
		events := make(chan string, 10)
		enqueue := func(name string) {
			queue.Enqueue(func() { events <- name + " started" }, func() { events <- name + " timed out" })
		}
		enqueue("first")
		assert.Equal(t, "first started", <-events)
		start := time.Now()
		enqueue("second")
		time.Sleep(time.Second)
		enqueue("third")

		assert.Equal(t, "second timed out", <-events)
		assert.Equal(t, 180*time.Second, time.Since(start))
		synctest.Wait()
		assert.Empty(t, events, "a timeout releases no slot")
		queue.ReleaseSlot()
		assert.Equal(t, "third started", <-events)
	})
}

func TestTimerThatFiresAfterDequeueHasNoEffect(t *testing.T) {
	var fireTimer func()
	stopCount := 0
	queue := netstack.NewAcceptQueue(1, func(_ time.Duration, f func()) func() bool {
		fireTimer = f
		return func() bool { stopCount++; return false }
	})
	for range 2 {
		queue.Enqueue(func() {}, func() { t.Error("a connection whose handler has started timed out") })
	}
	queue.ReleaseSlot()
	assert.Equal(t, 1, stopCount)
	fireTimer()
}
