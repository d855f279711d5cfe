//go:build !linux

package state

import "sync/atomic"

func (f *filter) allocate(words int) error {
	f.words = make([]atomic.Uint64, words)
	return nil
}
