package server

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
)

// pipeListener accepts connections in memory, so that their deadlines follow a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func TestASlowCallKeepsItsReplyPastTheServersTimeouts(t *testing.T) {
	for _, path := range []string{"/v1/hash", "/v1/lookup?key=k", "/v1/members"} {
		synctest.Test(t, func(t *testing.T) {
			backend, listener := &slow{released: make(chan struct{})}, make(pipeListener)
			store := api.NewStore(backend, api.StoreOptions{Timeout: time.Hour})
			srv := &http.Server{Handler: New(store, Options{}), ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute}
			go func() { _ = srv.Serve(listener) }()
			defer srv.Close()
			caller, served := net.Pipe()
			listener <- served
			fmt.Fprintf(caller, "GET %s HTTP/1.1\r\nHost: localhost\r\nOnceward-Timeout: 10m\r\n\r\n", path)
			time.AfterFunc(9*time.Minute, func() { close(backend.released) })
			resp, err := http.ReadResponse(bufio.NewReader(caller), nil)
			if err != nil {
				t.Fatalf("%s: %v", path, err)
			}
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				t.Errorf("%s: got %s", path, resp.Status)
			}
		})
	}
}
