package peer

import (
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startWithFiles starts a node as if its process could open only so many files.
func startWithFiles(t *testing.T, files uint64, self *Hello) *Network {
	t.Helper()
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) //nolint:errcheck // it was the limit before
	return start(t, self, nil)
}

func TestCallersGetOnlyTheirShareOfTheDescriptors(t *testing.T) {
	const files = 256
	callee := startWithFiles(t, files, hello("b"))
	callee.ServeProbes(func(*Probe, time.Time) *Report { return nil })
	forwarded, accepted := callee.Accept(Stream_FORWARD), make(chan net.Conn, files)
	go func() {
		for conn, err := forwarded.Accept(); err == nil; conn, err = forwarded.Accept() {
			accepted <- conn
		}
	}()
	caller := start(t, hello("a"), map[string]string{"b": callee.listener.Addr().String()})
	fill := func(stream Stream) (count int, err error) {
		for ; count < files; count++ {
			if _, err = caller.Dial(t.Context(), b, stream); err != nil {
				break
			}
		}
		return count, err
	}

	if count, err := fill(Stream_FORWARD); count != files/8 || !strings.Contains(err.Error(), "forwarded calls") {
		t.Fatalf("%d connections for forwarding were let in: %v", count, err)
	}
	_ = (<-accepted).Close()
	if count, err := fill(Stream_FORWARD); count != 1 {
		t.Errorf("%d took the place of one that closed: %v", count, err)
	}
	// The two that were refused may not have been closed yet.
	if count, err := fill(Stream_PROBE); count < files/8-2 || count > files/8 {
		t.Errorf("%d connections for probes were let in: %v", count, err)
	}
}
