package sdktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

const python = ".venv/bin/python"

// toolBank counts the payments of each invoice. It holds up an invoice that starts with "slow" until
// it receives from letGo.
type toolBank struct {
	url      string
	letGo    chan struct{}
	mu       sync.Mutex
	payments map[string]int
}

func newToolBank(t *testing.T) *toolBank {
	b := &toolBank{letGo: make(chan struct{}, 2), payments: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		invoice, _ := io.ReadAll(r.Body)
		if bytes.HasPrefix(invoice, []byte("slow")) {
			select {
			case <-b.letGo:
			case <-t.Context().Done():
			}
		}
		_, _ = fmt.Fprintf(w, "payment %d", b.add(string(invoice), 1))
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *toolBank) add(invoice string, n int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.payments[invoice] += n
	return b.payments[invoice]
}

// startToolServer starts an SDK's server, and returns its address.
func startToolServer(t *testing.T, bank *toolBank, command ...string) string {
	address := testkit.Addresses(t, 1)[0]
	_, port, _ := net.SplitHostPort(address)
	testkit.Start(t, command[0], append([]string{command[1], port, bank.url}, command[2:]...)...)
	testkit.Eventually(t, command[1]+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// lossyPath is a network that can lose the reply to a tools/call. It also demands a token, as the
// server's own middleware would.
type lossyPath struct {
	url      string
	loseNext atomic.Bool
	revision atomic.Value // Of the last tools/call.
}

func newLossyPath(t *testing.T, to string) *lossyPath {
	p := new(lossyPath)
	relay := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: to}) },
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if r.Header.Get("Authorization") != "Bearer good" {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		if bytes.Contains(body, []byte("tools/call")) {
			p.revision.Store(r.Header.Get("Mcp-Protocol-Version"))
			if p.loseNext.Swap(false) {
				relay.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
		}
		relay.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	p.url = server.URL + "/mcp"
	return p
}

// startToolClient starts an SDK's client. The function that it returns pays an invoice through a URL
// or a command, and checks that the outcome matches a pattern.
func startToolClient(t *testing.T, command ...string) func(target []string, invoice, key, pattern string) {
	cmd := exec.Command(command[0], command[1:]...)
	var complaints strings.Builder
	cmd.Stderr, cmd.WaitDelay = &complaints, time.Second
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(4*testkit.Timeout, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		defer watchdog.Stop()
		_ = in.Close()
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("%s: %v\n%s", command, err, &complaints)
		}
	})
	outcomes := json.NewDecoder(out)
	return func(target []string, invoice, key, pattern string) {
		t.Helper()
		_ = json.NewEncoder(in).Encode(arguments{
			"target": target, "name": "pay", "arguments": arguments{"invoice": invoice, "idempotency_key": invoice + key}, "giveUp": key == "given up",
		})
		var got toolResult
		err := outcomes.Decode(&got)
		if got.Threw != "" {
			got.Text = "threw " + got.Threw
		}
		if err != nil || !regexp.MustCompile(pattern).MatchString(got.Text) {
			t.Fatalf("%s under the key %q: got %+v, %v; want %s", invoice, key, got, err, pattern)
		}
	}
}

// toolPath is the way from a client to one SDK's server, with a guard on it that listens.
type toolPath struct {
	bank              *toolBank
	toGuard, toServer *lossyPath
	wrapper           []string // The command of a guard on stdio.
}

func newToolPath(t *testing.T, server []string) toolPath {
	bank, address, dir := newToolBank(t), testkit.Addresses(t, 1)[0], t.TempDir()
	toServer := newLossyPath(t, startToolServer(t, bank, server...))
	flags := []string{"mcp", "--data", filepath.Join(dir, "store"), "--namespace", "mcp", "--upstream", toServer.url}
	guard := testkit.Start(t, binary(t), append(flags, "--listen", address, "--single-tenant")...)
	testkit.Eventually(t, "the guard listens", func() bool { return strings.Contains(guard.Output(), "is listening") })
	headers := filepath.Join(dir, "headers")
	if err := os.WriteFile(headers, []byte("Authorization: Bearer good\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return toolPath{bank, newLossyPath(t, address), toServer, append(append([]string{binary(t)}, flags...), "--upstream-header-file", headers)}
}

// Each call is made in a new session, so the test also shows that ending one does not stop a tool.
func TestEachSDKPaysOnceThroughEachOtherThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	const replayed, second, doubt = `^payment 1\n.*This is a replay`, `^payment 2$`, "is in doubt"
	paths := map[string]toolPath{
		"TypeScript 1": newToolPath(t, []string{"node", "mcp_remote_server.js", "legacy"}),
		"TypeScript 2": newToolPath(t, []string{"node", "mcp_remote_server.js"}),
		"Python":       newToolPath(t, []string{python, "mcp_remote_server.py"}),
	}
	for _, client := range [][]string{
		{"node", "mcp_remote.js", "legacy"}, {"node", "mcp_remote.js", "auto"}, {python, "mcp_remote.py", "legacy"}, {python, "mcp_remote.py", "auto"},
	} {
		t.Run(client[1]+" "+client[2], func(t *testing.T) {
			pay := startToolClient(t, client...)
			for server, p := range paths {
				revision := "2026-07-28"
				if client[2] == "legacy" || server == "TypeScript 1" {
					revision = "2025-11-25"
				}
				for transport, target := range map[string][]string{"HTTP": {p.toGuard.url}, "stdio": p.wrapper} {
					invoice := fmt.Sprintf(" %s to %s → %s ", t.Name(), server, transport) // A header cannot hold this as it is.

					pay(target, "slow"+invoice, "given up", "^threw")
					p.bank.letGo <- struct{}{}
					pay(target, "slow"+invoice, "fresh", replayed)
					p.bank.letGo <- struct{}{}
					pay(target, "slow"+invoice, "on purpose", second)

					p.toServer.loseNext.Store(true)
					pay(target, "lost by the server"+invoice, "first", doubt)
					pay(target, "lost by the server"+invoice, "fresh", doubt)
					if got := p.bank.add("lost by the server"+invoice, 0); got != 1 || p.toServer.revision.Load() != revision {
						t.Errorf("%s: %d payments, in the revision %s", invoice, got, p.toServer.revision.Load())
					}

					if transport == "HTTP" {
						p.toGuard.loseNext.Store(true)
						pay(target, "lost by the guard"+invoice, "first", "^threw")
						pay(target, "lost by the guard"+invoice, "fresh", replayed)
					}
				}
			}
		})
	}
}

func TestTheRemoteToolsGuideWorksWordForWord(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(guides + "remote-tools.md")
	if err != nil {
		t.Fatal(err)
	}
	bank, page := newToolBank(t), filepath.Join(t.TempDir(), "page.md")
	server := startToolServer(t, bank, "node", "mcp_remote_server.js")
	local := strings.NewReplacer("127.0.0.1:8000", server, "127.0.0.1:7490", testkit.Addresses(t, 1)[0], "$TOKEN", "good")
	if err := os.WriteFile(page, []byte(local.Replace(string(text))), 0o600); err != nil {
		t.Fatal(err)
	}
	got := testkit.RunPage(t, binary(t), page, nil, "onceward_status")
	if bank.add("inv-7", 0) != 1 || strings.Count(got, "payment 1") != 3 || strings.Count(got, "This is a replay") != 2 {
		t.Errorf("after %d payments:\n%s", bank.add("inv-7", 0), got)
	}
}
