package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

const otherUser = 4242

// dialAs connects through a socket that belongs to the user uid.
func dialAs(uid int, from *net.TCPAddr, address string) (net.Conn, error) {
	// A new socket belongs to the file system user of the thread that makes it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = syscall.Setfsuid(uid)
	defer func() { _ = syscall.Setfsuid(0) }()
	return (&net.Dialer{LocalAddr: from}).Dial("tcp", address)
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
}

func otherUsersClient(t *testing.T) *http.Client {
	needRoot(t)
	return &http.Client{Transport: &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		return dialAs(otherUser, nil, address)
	}}}
}

func TestWithoutTokensAnotherUserGetsOnlyProbesAndMetrics(t *testing.T) {
	s := newSite(t)
	s.client = otherUsersClient(t)
	for path, route := range s.handler.routes {
		got := s.send(route.methods()[0]+" "+path, `{"key":"k"}`)
		if strings.HasPrefix(path, "/v1/") || strings.HasPrefix(path, "/debug/") {
			got.wantProblem(t, 403, "forbidden", "user 4242")
			got.wantProblem(t, 403, "forbidden", "onceward access add")
		} else if got.status != http.StatusOK {
			t.Errorf("%s: got %d %s", path, got.status, got.body)
		}
	}
	s.client = http.DefaultClient
	s.wantEmpty()
}

func TestATokenOrInsecureLetsAnotherUserIn(t *testing.T) {
	for host, opts := range map[string]Options{"behind.a.proxy.example": {Authenticate: authenticate}, "localhost": {Insecure: true}} {
		s := newSiteWith(t, opts)
		s.client = otherUsersClient(t)
		if got := s.send("GET /v1/backup", "", "Authorization", "Bearer admin", "Host", host); got.status != http.StatusOK {
			t.Errorf("%+v: got %d %s", opts, got.status, got.body)
		}
	}
}

func TestAnotherUserGainsNothingByReusingAPort(t *testing.T) {
	needRoot(t)
	s := newSite(t)
	var from *net.TCPAddr
	for _, c := range []struct {
		uid  int
		want string
	}{{0, "200"}, {otherUser, "403"}} {
		conn, err := dialAs(c.uid, from, strings.TrimPrefix(s.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		from = conn.LocalAddr().(*net.TCPAddr)
		fmt.Fprintf(conn, "GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n")
		line := make([]byte, len("HTTP/1.1 200"))
		if _, err := io.ReadFull(conn, line); err != nil || !strings.HasSuffix(string(line), c.want) {
			t.Errorf("as user %d: got %q, %v", c.uid, line, err)
		}
		_ = conn.(*net.TCPConn).SetLinger(0) // A reset frees the port at once.
		_ = conn.Close()
	}
}
