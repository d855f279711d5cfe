package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func largeResult() []byte {
	result := make([]byte, api.MaxResultBytes)
	rand.Read(result)
	return result
}

// serveOnSmallDisk runs a node whose directory is on a filesystem of its own, and returns
// the path by which the test reaches that.
func serveOnSmallDisk(t *testing.T, binary, size, addr string, flags ...string) (*testkit.Process, string) {
	disk := t.TempDir()
	mount := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size="$0" none "$1" && shift && exec "$@"`, size, disk}
	if out, err := exec.CommandContext(t.Context(), "unshare", append(mount, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this system lets no user mount a filesystem: %v: %s", err, out)
	}
	p := testkit.Start(t, "unshare", slices.Concat(mount, []string{binary, "serve", "--listen", addr, "--data", filepath.Join(disk, "data")}, flags)...)
	finish(t, 0, "status", "--addr", addr, "--until-healthy", "1m")
	return p, fmt.Sprintf("/proc/%d/root%s", p.Pid(), disk)
}

func TestADiskThatFillsRefusesNewKeysUntilTheSweepHasMadeRoom(t *testing.T) {
	// The disks must be full before anything expires, so they are filled before the parallel tests
	// start. The wait for the expiries then runs beside those.
	standalone := fillSmallDisk(t)
	inCluster := fillSmallDisk(t, "--name", "n1", "--peers", "n1="+testkit.Addresses(t, 1)[0])
	t.Parallel()
	t.Run("standalone", standalone)
	t.Run("in a cluster", inCluster)
}

// fillSmallDisk writes to a new node until its disk is full. It returns a test that the node
// recovers, once one in three of those records has expired.
func fillSmallDisk(t *testing.T, flags ...string) (recovers func(*testing.T)) {
	const ttl = 25 * time.Second
	addr := testkit.Addresses(t, 1)[0]
	node, _ := serveOnSmallDisk(t, plainBinary(t), "600m", addr, flags...)
	store := testkit.Dial(t, testkit.Timeout, addr)
	do := func(t *testing.T, op api.Op, want api.Outcome) api.Token {
		t.Helper()
		answer, err := store.Do(t.Context(), op)
		if err != nil || answer.Outcome != want {
			t.Fatalf("got %s, %v; want %s", answer.Outcome, err, want)
		}
		return answer.Record.Token
	}
	token := do(t, api.Claim{Key: "held", Lease: time.Hour}, api.Claimed)
	do(t, api.Claim{Key: "timer", Lease: ttl}, api.Claimed)
	keys, err := 0, error(nil)
	for ; err == nil; keys++ {
		_, err = store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(keys), TTL: []time.Duration{ttl, time.Hour, time.Hour}[keys%3], Result: largeResult()})
	}
	if fault.From(err).Code != api.NoSpace {
		t.Fatalf("after %d keys: %v", keys, err)
	}
	do(t, api.Commit{Key: "held", Token: token, Result: largeResult()}, api.OK)

	return func(t *testing.T) {
		do(t, api.Lookup{Key: "timer", Wait: ttl}, api.OK) // Polling for so long would take a core.
		testkit.Eventually(t, "there is room, and what has expired is gone", func() bool {
			if _, err := store.Mark(t.Context(), api.Mark{Key: "new"}); err != nil {
				return false
			}
			page, _ := store.List(t.Context(), api.List{Limit: 1})
			return len(page.Records) == 1 && page.Records[0].Key != "0"
		})
		for i := 1; i < keys-1; i += 3 {
			do(t, api.Mark{Key: fmt.Sprint(i)}, api.Replay)
		}
		if out := node.Output(); !strings.Contains(out, "nearly full") || !strings.Contains(out, "has space again") {
			t.Error("the log does not say so")
		}
	}
}

func TestADiskThatOthersFillRefusesNewKeysAndThenStopsTheNode(t *testing.T) {
	t.Parallel()
	addr := testkit.Addresses(t, 1)[0]
	node, disk := serveOnSmallDisk(t, binary, "40m", addr)
	finish(t, 0, "mark", "k", "--addr", addr)
	fill := func(size int) {
		_ = os.WriteFile(filepath.Join(disk, "other"), make([]byte, size), 0o600) // what fits
		testkit.Eventually(t, "the node has seen that", func() bool { return strings.Contains(scrape(t, addr), "\nonceward_no_space 1") == (size > 0) })
	}
	fill(25 << 20)
	wantOutput(t, exitFailed, "no_space: .*nothing was changed", "mark", "new", "--addr", addr)
	wantOutput(t, exitFailed, "PROBLEM at standalone: new keys are refused in each namespace that holds 2.* its disk has .* free, and keeps a reserve of 20 MiB", "status", "--addr", addr)
	finish(t, int(exitFor(api.Replay)), "mark", "k", "--addr", addr)
	fill(0)
	token := strings.TrimSpace(finish(t, 0, "claim", "new", "--field", "token", "--addr", addr))

	fill(50 << 20)
	large := filepath.Join(t.TempDir(), "result")
	_ = os.WriteFile(large, largeResult(), 0o600)
	for range 8 { // until the node has used up the space that it reserved for its log
		testkit.Start(t, binary, "commit", "new", "--token", token, "--result-file", large, "--timeout", "300ms", "--addr", addr).Wait()
	}
	if code := node.Wait(); code != exitFailed || !strings.Contains(node.Output(), "no space left on device") || strings.Contains(node.Output(), "goroutine ") {
		t.Errorf("it exited with %d", code)
	}
}

func peakMemory(t *testing.T, pid int) uint64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		t.Fatal(err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return status.VmHWM
}

// Without its limits, the node would hold 2 GiB or more for each kind of caller here.
func TestSlowAndGreedyCallersLeaveMemoryBoundedAndOthersServed(t *testing.T) {
	t.Parallel()
	addr := testkit.Addresses(t, 1)[0]
	node := testkit.Start(t, plainBinary(t), "serve", "--listen", addr, "--data", t.TempDir(), "--timeout", "1m")
	store := testkit.Dial(t, testkit.Timeout, addr)
	if _, err := store.Mark(t.Context(), api.Mark{Key: "large", Result: largeResult()}); err != nil {
		t.Fatal(err)
	}
	post := func(length int, body string) string {
		return fmt.Sprintf("POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", length, body)
	}
	lookups := `{"ops":[` + strings.Repeat(`{"op":"lookup","key":"large"},`, 6) + `{"op":"lookup","key":"large"}]}`
	const sharing = "never reads its reply" // These replies share one result, so none is refused.
	for name, says := range map[string]string{
		"never finishes its body": post(8<<20, strings.Repeat(" ", 8<<20-1)),
		sharing:                   post(len(lookups), lookups),
		"has too large a body":    post(1<<30, ""),
		"is silent":               "",
	} {
		var handled atomic.Int64
		var conns []net.Conn
		var callers sync.WaitGroup
		for range 300 {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				t.Fatal(err)
			}
			conns = append(conns, conn)
			if says != "" {
				callers.Go(func() {
					_, _ = io.Copy(conn, strings.NewReader(says))
					status := make([]byte, len("HTTP/1.1 4"))
					if _, err := io.ReadFull(conn, status); err != nil || status[len(status)-1] == '4' || name == sharing {
						handled.Add(1)
					}
				})
			}
		}
		testkit.Eventually(t, "the node has dealt with most callers that "+name, func() bool { return says == "" || handled.Load() > 250 })
		if answer, err := store.Mark(t.Context(), api.Mark{Key: name}); answer.Outcome != api.Claimed {
			t.Errorf("beside a caller that %s: %v", name, err)
		}
		for _, conn := range conns {
			_ = conn.Close()
		}
		callers.Wait()
	}
	peak := peakMemory(t, node.Pid())
	if t.Logf("it took %d MiB at most", peak>>20); peak > 1<<30 {
		t.Error("that is over 1 GiB")
	}
}

func TestTenTimesTheQueueIsRefusedAndLeavesMemoryBounded(t *testing.T) {
	t.Parallel()
	const batches = 10 * 65536 / api.MaxBatchOps
	addr := testkit.Addresses(t, 1)[0]
	node := testkit.Start(t, plainBinary(t), "serve", "--listen", addr, "--data", t.TempDir(), "--timeout", "1m")
	finish(t, 0, "status", "--addr", addr, "--until-healthy", "1m")

	// The requests queue up while the node is suspended, and so all arrive at once.
	node.Signal(syscall.SIGSTOP)
	var conns []net.Conn
	for batch := range batches {
		var ops []api.Op
		for i := range api.MaxBatchOps {
			ops = append(ops, api.Mark{Key: fmt.Sprint(batch, "/", i)})
		}
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		body := wire.EncodeBatch(ops)
		fmt.Fprintf(conn, "POST /v1/batch HTTP/1.0\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", wire.ContentType, len(body), body)
		conns = append(conns, conn)
	}
	node.Signal(syscall.SIGCONT)
	statuses := map[int]int{}
	for _, conn := range conns {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		statuses[resp.StatusCode]++
		_ = resp.Body.Close()
	}
	hash, err := testkit.Dial(t, testkit.Timeout, addr).Admin().StateHash(t.Context(), 0)
	peak := peakMemory(t, node.Pid())
	t.Logf("the statuses were %v, and it took %d MiB at most", statuses, peak>>20)
	if taken := statuses[http.StatusOK]; err != nil || hash.Records != taken*api.MaxBatchOps || taken == batches || taken+statuses[http.StatusTooManyRequests] != batches || peak > 600<<20 {
		t.Errorf("it has %d records, %v", hash.Records, err)
	}
}

func TestABackupAndItsRestoreHoldFarLessThanTheStore(t *testing.T) {
	t.Parallel()
	const records, nearlyAll = 600, 590 << 20
	binary, addr := plainBinary(t), testkit.Addresses(t, 1)[0]
	testkit.Start(t, binary, "serve", "--listen", addr, "--data", t.TempDir(), "--timeout", "1m")
	store, result := testkit.Dial(t, testkit.Timeout, addr), bytes.Repeat([]byte("x"), api.MaxResultBytes) // small on disk
	for i := range records {
		if _, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(i), Result: result}); err != nil {
			t.Fatal(err)
		}
	}
	backup := exec.CommandContext(t.Context(), binary, "backup", "-", "--addr", addr)
	restore := exec.CommandContext(t.Context(), binary, "restore", "-", "--data", t.TempDir())
	from, _ := backup.StdoutPipe()
	to, _ := restore.StdinPipe()
	if err := errors.Join(backup.Start(), restore.Start()); err != nil {
		t.Fatal(err)
	}
	_, err := io.CopyN(to, from, nearlyAll)
	sending, receiving := peakMemory(t, backup.Process.Pid), peakMemory(t, restore.Process.Pid)
	_, rest := io.Copy(to, from)
	if err := errors.Join(err, rest, to.Close(), backup.Wait(), restore.Wait()); err != nil {
		t.Fatal(err)
	}
	if t.Logf("they took %d and %d MiB", sending>>20, receiving>>20); sending > 100<<20 || receiving > 300<<20 {
		t.Error("that is over 100 and 300")
	}
}

func TestASignalEndsARestoreWhoseInputHasStalled(t *testing.T) {
	t.Parallel()
	dir, fifo := t.TempDir(), filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	restore := testkit.Start(t, binary, "restore", fifo, "--data", dir)
	silent, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if code := restore.Stop(os.Interrupt); code != exitFailed || !strings.Contains(restore.Output(), "interrupted") {
		t.Errorf("it exited with %d", code)
	}
}
