package mcpwrap

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// connections are the ways in which clients connect their servers. Node uses two sockets.
var connections = map[string]func(*testing.T) (client end, reads, writes *os.File){
	"pipes": newEnd,
	"two sockets": func(t *testing.T) (end, *os.File, *os.File) {
		out, reads := socketPair(t)
		in, writes := socketPair(t)
		return end{t, out, in, bufio.NewReader(in)}, reads, writes
	},
	"one socket": func(t *testing.T) (end, *os.File, *os.File) {
		ours, theirs := socketPair(t)
		return end{t, ours, ours, bufio.NewReader(ours)}, theirs, theirs
	},
}

func socketPair(t *testing.T) (a, b *os.File) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	a, b = os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	t.Cleanup(func() { _ = errors.Join(a.Close(), b.Close()) })
	return a, b
}

func onEachConnection(t *testing.T, test func(*rig)) {
	for name, connect := range connections {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := wrapOn(t, connect, newStore(t), mcpguard.Config{})
			r.listed()
			test(r)
		})
	}
}

// awaitUnread waits until there is something to read, and leaves it there.
func (e end) awaitUnread() {
	testkit.Eventually(e.T, "a line is waiting", func() bool { return queuedBytes(e.in, syscall.TIOCINQ) > 0 })
}

func TestAnAnswerIsLostIfItsClientClosesWithoutReading(t *testing.T) {
	t.Parallel()
	onEachConnection(t, func(first *rig) {
		first.runs(call(1, "pay", "a"), paid)
		first.client.awaitUnread()
		_ = errors.Join(first.client.in.Close(), first.client.out.Close())
		if err := <-first.ended; err != nil && !errors.Is(err, syscall.ECONNRESET) {
			first.Fatal(err)
		}

		r := wrap(first.T, first.store, mcpguard.Config{})
		r.listed()
		r.gets(call(1, "pay", "b"), "This is a replay")
	})
}

func TestACallThatArrivesWhileTheAnswerIsUnreadIsADuplicate(t *testing.T) {
	t.Parallel()
	onEachConnection(t, func(r *rig) {
		r.runs(call(1, "pay", "a"), paid)
		r.client.awaitUnread()
		r.client.say(call(2, "pay", "b"))
		r.wantNothingSent() // The call has now arrived.
		r.client.hear(`"id":1`)
		r.client.hear(`"id":2`, "This is a replay")
		r.wantNothingSent()
	})
}

func TestAClientThatHasReadTheAnswerRunsTheCallAgainAtOnce(t *testing.T) {
	t.Parallel()
	onEachConnection(t, func(r *rig) {
		for id := range 40 {
			r.runs(call(id, "pay", fmt.Sprint(id)), paid)
			if id > 20 {
				r.client.hear("marker")
			}
			r.client.hear("paid")
			if id >= 20 { // A later line that is unread says nothing of the answer.
				r.server.say(`{"jsonrpc":"2.0","method":"notifications/marker"}`)
				r.client.awaitUnread()
			}
		}
	})
}
