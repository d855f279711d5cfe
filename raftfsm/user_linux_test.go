package raftfsm

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAPeerPortWithoutTLSHangsUpOnAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	address := testkit.Addresses(t, 1)[0]
	store, err := Open(t.TempDir(), Options{Name: "n1", Peers: map[string]string{"n1": address}, Logger: slog.New(slog.NewTextHandler(log, nil))})
	must(t, err)
	defer store.Close()

	for range 3 {
		wantHangUpOnAnotherUser(t, address)
	}
	logged, err := os.ReadFile(log.Name())
	must(t, err)
	if strings.Count(string(logged), "the caller is user 4242") != 1 || !strings.Contains(string(logged), "as one user") {
		t.Errorf("want the cause and the remedy once, and got:\n%s", logged)
	}
}

func wantHangUpOnAnotherUser(t *testing.T, address string) {
	// A new socket belongs to the file system user of the thread that makes it.
	runtime.LockOSThread()
	_ = syscall.Setfsuid(4242)
	conn, err := net.Dial("tcp", address)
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
