package secret

import (
	"sync/atomic"

	"github.com/netseq/netseq/internal/sip"
)

// Keys are the two keys that Linux's cookies need. Everything else uses the first.
type Keys = [2]sip.State

// A Holder holds keys that are replaced together. It is safe for concurrent use.
// The zero Holder generates its keys once, at first use.
type Holder struct{ keys atomic.Pointer[Keys] }

// Get returns the keys. A call gets them once, so that it never mixes old and new.
func (h *Holder) Get() (k *Keys) {
	if k = h.keys.Load(); k == nil {
		k = h.generateOnce()
	}
	return
}

// generateOnce generates the keys. If calls race, all return the first call's keys.
func (h *Holder) generateOnce() *Keys {
	h.keys.CompareAndSwap(nil, newKeys(nil, nil))
	return h.keys.Load()
}

// Set replaces the keys with one or two others. It generates a random key for each that is nil.
func (h *Holder) Set(keys ...*sip.State) { h.keys.Store(newKeys(keys...)) }

// newKeys copies sources, and generates a random key for each that is nil.
func newKeys(sources ...*sip.State) *Keys {
	keys := new(Keys)
	for i, s := range sources {
		if s == nil {
			s = GenerateKey()
		}
		RunAndZeroStack(func() { keys[i] = *s })
	}
	return keys
}
