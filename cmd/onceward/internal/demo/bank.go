package demo

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

type charge struct {
	ID        string `json:"id,omitempty"`
	Order     string `json:"order"`
	Cents     int    `json:"cents"`
	Reference string `json:"reference,omitempty"` // chosen by the payer; the bank only records it
}

// bank is a mock that knows nothing of idempotency. It makes a charge for each POST, and answers a
// GET with the charges that have a given reference.
type bank struct {
	mu     sync.Mutex
	ledger []charge
}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		_ = json.MarshalWrite(w, b.find(func(c charge) bool { return c.Reference == r.FormValue("reference") }))
		return
	}
	var c charge
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1<<10), &c); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c.ID = fmt.Sprint("ch_", len(b.ledger)+1)
	b.ledger = append(b.ledger, c)
	_ = json.MarshalWrite(w, c)
}

func (b *bank) find(matches func(charge) bool) []charge {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.ledger), func(c charge) bool { return !matches(c) })
}

// losingFirstReply lets next serve the first request in full, and then closes the connection
// instead of sending the reply.
func losingFirstReply(next http.Handler) http.Handler {
	var lost atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lost.Swap(true) {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
}

// withServer serves handler on a loopback port while it calls use with the URL.
func withServer(handler http.Handler, use func(url string) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()
	return use("http://" + listener.Addr().String())
}
