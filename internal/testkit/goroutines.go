package testkit

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// RunConcurrently runs work on n goroutines that start at once, and waits for them.
func RunConcurrently(n int, work func(i int)) {
	var wg sync.WaitGroup
	var readyCount atomic.Int32
	for i := range n {
		wg.Go(func() {
			for readyCount.Add(1); int(readyCount.Load()) < n; {
				runtime.Gosched()
			}
			work(i)
		})
	}
	wg.Wait()
}
