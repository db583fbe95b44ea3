package netstack

import (
	"container/list"
	"sync"
	"time"
)

const (
	acceptQueueCapacity = 1024

	// acceptQueueTimeout exceeds the 127 s for which Linux retransmits a SYN, which is
	// how long a client of upstream's forwarder waits for a slot.
	acceptQueueTimeout = 180 * time.Second
)

// An AfterFunc is [time.AfterFunc] on a stack's clock.
type AfterFunc func(delay time.Duration, f func()) (stop func() bool)

// An AcceptQueue holds a forwarder's connections by cookie until their handlers
// can run. It is safe for concurrent use.
type AcceptQueue struct {
	handlerLimit int
	afterFunc    AfterFunc

	mu           sync.Mutex
	handlerCount int       // handlers that have started, and haven't called ReleaseSlot
	entries      list.List // of *queueEntry, oldest first
}

type queueEntry struct {
	runHandler func()
	stopTimer  func() bool
	isDequeued bool
}

// NewAcceptQueue returns a queue that runs at most handlerLimit handlers at once.
func NewAcceptQueue(handlerLimit int, afterFunc AfterFunc) *AcceptQueue {
	return &AcceptQueue{handlerLimit: handlerLimit, afterFunc: afterFunc}
}

// IsFull reports whether an ACK must be dropped. Otherwise its connection may be enqueued.
func (q *AcceptQueue) IsFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries.Len() >= acceptQueueCapacity
}

func (q *AcceptQueue) hasFreeSlot() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.handlerCount < q.handlerLimit
}

// Enqueue calls runHandler on a new goroutine as soon as a slot is free. The slot is
// occupied until [AcceptQueue.ReleaseSlot]. If none is free within 180 s, it calls onTimeout instead.
func (q *AcceptQueue) Enqueue(runHandler, onTimeout func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.handlerCount < q.handlerLimit {
		q.handlerCount++
		go runHandler()
		return
	}
	entry := &queueEntry{runHandler: runHandler}
	element := q.entries.PushBack(entry)
	entry.stopTimer = q.afterFunc(acceptQueueTimeout, func() {
		q.mu.Lock()
		isExpired := !entry.isDequeued
		q.entries.Remove(element)
		q.mu.Unlock()
		if isExpired {
			onTimeout()
		}
	})
}

// ReleaseSlot passes a handler's slot to the oldest queued connection, or frees it.
func (q *AcceptQueue) ReleaseSlot() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.entries.Len() == 0 {
		q.handlerCount--
		return
	}
	entry := q.entries.Remove(q.entries.Front()).(*queueEntry)
	entry.isDequeued = true // the timer may already have fired
	entry.stopTimer()
	go entry.runHandler()
}
