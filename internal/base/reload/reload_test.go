package reload

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// number is a value whose file holds an integer.
type number struct {
	*Value[int]
	t    *testing.T
	path string
	log  bytes.Buffer
}

func newNumber(t *testing.T, text string) *number {
	n := &number{t: t, path: filepath.Join(t.TempDir(), "number")}
	n.write(text)
	var err error
	n.Value, err = New(slog.New(slog.NewTextHandler(&n.log, nil)), func(contents [][]byte) (*int, error) {
		i, err := strconv.Atoi(string(contents[0]))
		return &i, err
	}, n.path)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *number) write(text string) {
	if err := os.WriteFile(n.path, []byte(text), 0o600); err != nil {
		n.t.Fatal(err)
	}
}

func (n *number) want(i int) {
	n.t.Helper()
	if got := *n.Get(); got != i {
		n.t.Errorf("got %d, want %d", got, i)
	}
}

func TestAFileThatBreaksTwiceTheSameWayIsLoggedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNumber(t, "1")
		for _, text := range []string{"broken", "broken", "1", "broken", "broken"} {
			n.write(text)
			time.Sleep(interval) // This is the fake clock.
			n.want(1)
		}
		if log := n.log.String(); strings.Count(log, "could not reload") != 2 || strings.Count(log, "reloaded") != 1 {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestAChangeIsSeenByTheNextUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNumber(t, "1")
		n.write("22")
		n.want(22)

		// A change that keeps the file's size and time takes until the next reading.
		before, _ := os.Stat(n.path)
		n.write("33")
		_ = os.Chtimes(n.path, time.Time{}, before.ModTime())
		time.Sleep(interval)
		n.want(33)
	})
}
