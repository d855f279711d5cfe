package client_test

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Error(err)
	}
}

func dialWith(t *testing.T, url string, opts client.Options) *api.Store {
	store, err := client.Dial([]string{url}, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// rotation is a client with a token file, and a server that knows one token at a time.
type rotation struct {
	*api.Store
	file      string
	valid     atomic.Value
	onRefusal atomic.Value // It holds a func(), which runs before the client hears of the refusal.
}

func newRotation(t *testing.T, timeout time.Duration) *rotation {
	r := &rotation{file: filepath.Join(t.TempDir(), "token")}
	write(t, r.file, "old\n")
	r.valid.Store("old")
	r.onRefusal.Store(func() {})
	site := httptest.NewServer(server.New(newStore(t), server.Options{Authenticate: func(token string) (access.Grant, bool) {
		known := token == r.valid.Load()
		if !known {
			r.onRefusal.Load().(func())()
		}
		return access.Grant{Role: access.Write, AllNamespaces: true}, known
	}}))
	t.Cleanup(site.Close)
	r.Store = dialWith(t, site.URL, client.Options{AccessTokenFile: r.file, Timeout: timeout})
	return r
}

func TestACommitOutlastsARotationOfItsToken(t *testing.T) {
	for name, begin := range map[string]func(*rotation){
		"the server is first": func(r *rotation) { r.valid.Store("newer") },
		"the client is first": func(r *rotation) { write(t, r.file, "newer") },
		"the file is emptied": func(r *rotation) { r.valid.Store("newer"); write(t, r.file, "") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRotation(t, testkit.Timeout)
			record := do(t, r.Store, api.Claim{Key: "k"}, api.Claimed)
			begin(r)
			var refusals atomic.Int32
			r.onRefusal.Store(func() {
				if refusals.Add(1) == 3 {
					r.valid.Store("newer")
					write(t, r.file, "newer")
				}
			})
			do(t, r.Store, api.Commit{Key: "k", Token: record.Token}, api.OK)
		})
	}
}

func TestACallIsResentIfItsTokenWasReplacedMeanwhile(t *testing.T) {
	r := newRotation(t, testkit.Timeout)
	r.valid.Store("newer")
	r.onRefusal.Store(func() { write(t, r.file, "newer") })
	do(t, r.Store, api.Claim{Key: "k"}, api.Claimed)
}

func TestATokenThatIsNotReplacedIsReported(t *testing.T) {
	r := newRotation(t, time.Second)
	r.valid.Store("newer")
	_, err := r.Claim(t.Context(), api.Claim{Key: "k"})
	wantError(t, err, api.Unauthorized, api.AppliedNo, "does not know that access token")
	_, err = r.Commit(t.Context(), api.Commit{Key: "k", Token: 1})
	wantError(t, err, api.Unavailable, api.AppliedNo, "does not know that access token")
}

func TestAClientFollowsItsCAFile(t *testing.T) {
	var serving atomic.Pointer[tls.Config]
	ca := filepath.Join(t.TempDir(), "ca.crt")
	changeCA := func() {
		files, err := certs.Issue(t.TempDir(), certs.Node{Name: "n1"})
		if err != nil {
			t.Fatal(err)
		}
		source, err := certs.Load(files[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		serving.Store(source.ServerConfig())
		if err := os.Rename(files[0].CA, ca); err != nil {
			t.Fatal(err)
		}
	}
	changeCA()
	site := httptest.NewUnstartedServer(server.New(newStore(t), server.Options{}))
	site.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return serving.Load(), nil }}
	site.Config.ErrorLog = log.New(io.Discard, "", 0)
	site.Config.SetKeepAlivesEnabled(false)
	site.StartTLS()
	defer site.Close()

	for _, config := range []*tls.Config{nil, {ServerName: "n1"}} {
		store := dialWith(t, site.Listener.Addr().String(), client.Options{CAFile: ca, TLS: config})
		do(t, store, api.Lookup{Key: "k"}, api.OK)
		changeCA()
		do(t, store, api.Lookup{Key: "k"}, api.OK)
	}
}

func TestDialRefusesCredentialsThatCannotWork(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	write(t, empty, "\n")
	for cause, opts := range map[string]client.Options{
		"is empty":       {AccessTokenFile: empty},
		"no such file":   {AccessTokenFile: empty + "-not"},
		"not both":       {AccessTokenFile: empty, AccessToken: "t"},
		"no certificate": {CAFile: empty},
		"transport":      {CAFile: empty, Transport: new(http.Transport)},
	} {
		if _, err := client.Dial([]string{"127.0.0.1:1"}, opts); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}
