package logstore

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"
)

// errNoSync is what a sync returns under [withoutSyncs]. No real disk reports it.
const errNoSync = unix.ENOTRECOVERABLE

// withoutSyncs calls f on a thread on which the kernel fails every fdatasync(2). That is how bbolt
// v1.4.3 syncs a transaction (bolt_linux.go:9). It uses fsync(2) only when the file grows, which it
// does even if it is told not to sync, so that call must not count.
//
// A seccomp filter needs no privileges, and binds only its thread. The thread ends with the
// goroutine, because it is never unlocked.
func withoutSyncs(f func()) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // loads the number of the system call
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errNoSync)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	done := make(chan error, 1)
	go func() {
		defer close(done) // f may end the goroutine
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			done <- err
			return
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
			done <- errno
			return
		}
		f()
	}()
	return <-done
}

// A write that returns although no sync can succeed has not waited for one. The simulation cannot
// show this, because it has only a stand-in for Bolt.
func TestNoWriteToTheRealBoltFileReturnsWithoutASync(t *testing.T) {
	term := func(s *Store) { _ = s.SetUint64([]byte("CurrentTerm"), 2) }
	vote := func(s *Store) { _ = s.Set([]byte("LastVoteCand"), []byte("n2")) }
	for name, c := range map[string]struct {
		pebble bool
		write  func(*Store)
	}{
		"the term":               {false, term},
		"the vote":               {false, vote},
		"the term beside Pebble": {true, term},
		"the vote beside Pebble": {true, vote},
		"an append":              {false, func(s *Store) { _ = s.StoreLog(&raft.Log{Index: 2, Data: []byte{1}}) }},
		"a truncation":           {false, func(s *Store) { _ = s.DeleteRange(1, 1) }},
	} {
		for age, reopen := range map[string]bool{"in a new file": false, "in a reopened file": true} {
			t.Run(name+" "+age, func(t *testing.T) {
				s, path := filledIn(t, c.pebble, 1)
				if reopen {
					cfg := config(path)
					cfg.Pebble = c.pebble
					_ = s.Close() // Open fails if this has
					var err error
					if s, err = Open(cfg); err != nil {
						t.Fatal(err)
					}
					defer s.Close()
				}
				if err := withoutSyncs(func() { c.write(s); t.Error("it returned") }); err != nil {
					t.Fatal("install a seccomp filter:", err)
				}
				if err := s.fatal.Err(); !errors.Is(err, errNoSync) {
					t.Errorf("got the fatal error %v, want the sync's", err)
				}
			})
		}
	}
}
