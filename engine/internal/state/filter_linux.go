package state

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// allocate gives f its words, outside Go's heap. A large filter is most of a store's memory, and the
// collector would let as much garbage again gather beside it.
func (f *filter) allocate(words int) error {
	memory, err := unix.Mmap(-1, 0, 8*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // With small pages, each test would miss the TLB too.
	f.words = unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&memory[0])), words)
	runtime.AddCleanup(f, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	return nil
}
