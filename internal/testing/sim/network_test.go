package sim

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/disk"
)

const latency = time.Millisecond

// pair is a connection from the host a to a process on the computer b.
type pair struct {
	*Network
	computer *Computer
	process  Process
	a, b     net.Conn
}

func withPair(t *testing.T, test func(*testing.T, pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Network: NewNetwork(latency)}
		p.computer = NewComputer(p.Network, "b", 1)
		p.process = p.computer.Start()
		listener := p.process.Listen("1")
		var err error
		p.a, err = p.Attach("a").Dial(t.Context(), "tcp", "b:1")
		must(t, err)
		p.b, err = listener.Accept()
		must(t, err)
		test(t, p)
	})
}

// dial makes another connection, and gives up after a second.
func (p pair) dial(address string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := p.Attach("a").Dial(ctx, "tcp", address)
	return err
}

func send(t *testing.T, c net.Conn, message string) {
	t.Helper()
	_, err := io.WriteString(c, message)
	must(t, err)
}

// wantRead reads until an error, or for a second.
func wantRead(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(time.Second)))
	got, err := io.ReadAll(c)
	if wantError(t, err, wantErr); string(got) != want {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestBytesArriveLateButInOrderAndThenTheClose(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		p.Harm(Harm{Links: LinksOf("a"), Delay: time.Minute, Jitter: time.Minute})
		sent, began := make([]byte, 2*window+1), time.Now()
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			defer p.a.Close()
			_, _ = io.Copy(p.a, io.LimitReader(bytes.NewReader(sent), int64(len(sent)))) // in many writes
		}()
		got, err := io.ReadAll(p.b)
		if took := time.Since(began); err != nil || !bytes.Equal(got, sent) || took < 3*time.Minute {
			t.Errorf("got %d bytes of %d after %s, %v; want them in three windows", len(got), len(sent), took, err)
		}
		_, err = p.b.Write(sent)
		wantError(t, err, syscall.EPIPE)
	})
}

func TestAHoldKeepsOneDirectionBackUntilItIsUndone(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		undo := p.Harm(Harm{Links: []Link{{From: "a", To: "b"}}, Hold: true})
		send(t, p.a, "held")
		send(t, p.b, "free")
		wantRead(t, p.a, "free", os.ErrDeadlineExceeded)
		must(t, p.a.Close())
		wantRead(t, p.b, "", os.ErrDeadlineExceeded)
		wantError(t, p.dial("b:1"), context.DeadlineExceeded)
		undo()
		wantRead(t, p.b, "held", nil)
	})
}

func TestAResetBreaksConnectionsForGoodAndRefusesNewOnesForAWhile(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		undo := p.Harm(Harm{Links: []Link{{To: "b"}}, Reset: true})
		wantError(t, p.dial("b:1"), syscall.ECONNREFUSED)
		undo()
		wantRead(t, p.a, "", syscall.ECONNRESET)
		wantRead(t, p.b, "", syscall.ECONNRESET)
		must(t, p.dial("b:1"))
		wantError(t, p.dial("b:2"), syscall.ECONNREFUSED)
	})
}

func TestADeadlineOrACloseEndsACallThatIsBlocked(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		began := time.Now()
		time.AfterFunc(time.Second, func() { _ = p.a.SetDeadline(began.Add(time.Minute)) })
		n, err := p.a.Write(make([]byte, window+1))
		if wantError(t, err, os.ErrDeadlineExceeded); n != window || time.Since(began) != time.Minute {
			t.Errorf("it wrote %d bytes in %s", n, time.Since(began))
		}
		must(t, p.a.SetDeadline(time.Time{}))
		time.AfterFunc(time.Hour, func() { _ = p.a.Close() })
		_, err = p.a.Read(make([]byte, 1))
		wantError(t, err, net.ErrClosed)
	})
}

func TestAKilledProcessHangsUpAndChangesNothingMore(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		files := p.process.Env.FS
		must(t, disk.Create(files, "before", strings.NewReader("a")))
		p.computer.Stall(func(errorfs.Op) bool { return true })
		time.AfterFunc(time.Second, p.computer.Kill)
		must(t, disk.Create(files, "after", strings.NewReader("b")))
		wantRead(t, p.a, "", nil)
		wantError(t, p.dial("b:1"), syscall.ECONNREFUSED)
		if got := describe(p.computer.Disk()); got != "before=a" {
			t.Errorf("the disk has %q", got)
		}
	})
}

func TestAComputerWithoutPowerIsSilentUntilItStarts(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		must(t, disk.Create(p.process.Env.FS, "unsynced", strings.NewReader("a")))
		before, _ := p.computer.Clock.Boot()
		p.computer.LosePower(Nothing)
		wantRead(t, p.a, "", os.ErrDeadlineExceeded)
		wantError(t, p.dial("b:1"), context.DeadlineExceeded)

		p.computer.Start().Listen("1")
		wantRead(t, p.a, "", nil)
		must(t, p.dial("b:1"))
		if boot, _ := p.computer.Clock.Boot(); boot == before || describe(p.computer.Disk()) != "" {
			t.Errorf("it has the boot id %s after %s, and the files %q", boot, before, describe(p.computer.Disk()))
		}
	})
}
