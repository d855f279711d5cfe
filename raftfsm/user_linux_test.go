package raftfsm

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestAPeerPortWithoutTLSHangsUpOnAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	n := newLoneNode(t, Bolt)
	n.start()
	defer n.stop()

	// A new socket belongs to the file system user of the thread that makes it.
	runtime.LockOSThread()
	_ = syscall.Setfsuid(4242)
	conn, err := net.Dial("tcp", n.address())
	_ = syscall.Setfsuid(0)
	runtime.UnlockOSThread()
	must(t, err)
	defer conn.Close()

	// A greeting with no fields is answered, if only with a refusal, once it has been read.
	_, _ = conn.Write([]byte("onceward peer\r\n\r\n\x00"))
	must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	if reply, err := io.ReadAll(conn); len(reply) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %q, %v", reply, err)
	}
}
