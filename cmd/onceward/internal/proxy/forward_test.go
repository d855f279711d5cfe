package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

// serveRaw reads the header of each request, writes response, and hangs up.
func serveRaw(t *testing.T, response string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, response)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAnAnswerBeforeTheUploadIsReadReachesTheCaller(t *testing.T) {
	t.Parallel()
	for _, response := range []string{
		"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno",
		"HTTP/1.1 401 Unauthorized\r\nContent-Length: 200\r\n\r\nthe rest is lost",
	} {
		r, upload := newTestProxy(t, serveRaw(t, response), Config{}), make([]byte, 1<<20)
		for i := range 50 {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/upload", bytes.NewReader(upload))
			request.Header.Set(oncehttp.KeyHeader, fmt.Sprint(i))
			resp, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			_, err = io.ReadAll(resp.Body)
			if state := r.record(fmt.Sprint(i)).State; resp.Body.Close() != nil || err != nil || resp.StatusCode != http.StatusUnauthorized || state != api.StateReleased {
				t.Fatalf("caller %d got %s, %v, and the key is %s", i, resp.Status, err, state)
			}
		}
	}
}

func TestABodyThatEndsWithItsConnectionIsDoneOnlyIfItIsWhole(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{`{"id":"ch_1"}`: "201", `{"id":"ch`: "409"} {
		r := newTestProxy(t, serveRaw(t, "HTTP/1.0 201 Created\r\nContent-Type: application/json\r\n\r\n"+body), Config{})
		r.post("k")
		r.want(r.post("k"), want, "")
	}
}

func TestACallersForwardingHeadersDoNotReachTheService(t *testing.T) {
	t.Parallel()
	service := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Header) })
	header := []string{oncehttp.KeyHeader, "k"}
	for name := range strings.FieldsSeq("Forwarded X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto X-Forwarded-User X_Forwarded_For X-Real-IP Onceward_Token") {
		header = append(header, name, "forged")
	}
	r := newTestProxy(t, service.URL, Config{})
	for _, route := range []string{"POST /", "GET /"} {
		got := r.send(t.Context(), route, header...)
		if r.want(got, "200", "X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[127.0.0.1:"); strings.Contains(got, "forged") {
			t.Errorf("the service got %s", got)
		}
	}
}

func TestThePathIsNotLogged(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := newTestProxy(t, serveRaw(t, ""), Config{Guard: oncehttp.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}})
	r.want(r.send(t.Context(), "POST /hooks/secret", oncehttp.KeyHeader, "k"), "502", "")
	if !strings.Contains(log.String(), "no response from upstream") || strings.Contains(log.String(), "secret") {
		t.Errorf("the log is %s", &log)
	}
}

func TestTheProxyAsksTheServiceWhichPagesMayReadItsRefusals(t *testing.T) {
	t.Parallel()
	const allowed = "https://shop.example"
	var effects atomic.Int64
	service := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") == allowed {
			w.Header().Set("Access-Control-Allow-Origin", allowed)
		}
		if r.Method != http.MethodOptions {
			effects.Add(1)
		}
	})
	r := newTestProxy(t, service.URL, Config{})
	want := func(origin, key string, status int) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/charge", nil)
		request.Header = http.Header{"Origin": {origin}, oncehttp.KeyHeader: {key}}
		resp, err := http.DefaultClient.Do(request)
		if err != nil || resp.Body.Close() != nil || resp.StatusCode != status || (resp.Header.Get("Access-Control-Allow-Origin") == origin) != (origin == allowed) {
			t.Errorf("%s got %v, %v", origin, resp, err)
		}
	}
	r.post("k")
	for _, origin := range []string{allowed, "https://other.example"} {
		want(origin, "a,b", http.StatusBadRequest)
		want(origin, "k", http.StatusOK)
	}
	service.Close()
	want(allowed, "later", http.StatusBadGateway)
	if effects.Load() != 1 {
		t.Errorf("there were %d effects", effects.Load())
	}
}

func TestAServiceThatIgnoresTheMethodIsNotAskedAboutItsRoute(t *testing.T) {
	t.Parallel()
	var effects atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/charge", func(http.ResponseWriter, *http.Request) { effects.Add(1) })
	r := newTestProxy(t, serve(t, mux.ServeHTTP).URL, Config{})
	for _, key := range []string{"k", "k", "k", ""} {
		r.send(t.Context(), "POST /charge", oncehttp.KeyHeader, key, "Origin", "https://shop.example")
	}
	if effects.Load() != 1 {
		t.Errorf("there were %d effects", effects.Load())
	}
}
