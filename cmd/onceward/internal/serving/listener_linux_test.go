package serving

import (
	"crypto/tls"
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestAClosingPortRefusesNewCallersAndKeepsItsBacklog(t *testing.T) {
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	connected := 0
	dial := func() error {
		conn, err := net.Dial("tcp", plain.Addr().String())
		if err == nil {
			connected++
			t.Cleanup(func() { _ = conn.Close() })
		}
		return err
	}
	err = dial()
	go closeGently(t.Context(), TLS(plain, new(tls.Config)))
	for err == nil {
		err = dial()
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("a new caller got %v, want a refusal", err)
	}
	accepted := 0
	for conn, err := plain.Accept(); err == nil; conn, err = plain.Accept() {
		accepted++
		_ = conn.Close()
	}
	if accepted != connected {
		t.Errorf("%d callers had connected, and %d were accepted", connected, accepted)
	}
}
