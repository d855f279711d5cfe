package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type charge struct {
	ID        string `json:"id,omitempty"`
	Order     string `json:"order"`
	Cents     int    `json:"cents"`
	Reference string `json:"reference,omitempty"` // chosen by the payer; the bank only records it
}

// ledger is a file with a line for each charge.
type ledger struct {
	path string
	mu   sync.Mutex
	last int
}

func (l *ledger) add(c charge) (charge, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return c, err
	}
	l.last++
	c.ID = fmt.Sprint("ch_", l.last)
	return c, errors.Join(json.MarshalEncode(jsontext.NewEncoder(file), c), file.Sync(), file.Close())
}

func (l *ledger) find(matches func(charge) bool) (found []charge, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	data, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var c charge
		if err := json.Unmarshal(line, &c); err != nil {
			return nil, err
		}
		if matches(c) {
			found = append(found, c)
		}
	}
	return found, nil
}

// bank knows nothing of idempotency: it makes a charge for each POST.
func bank(l *ledger) http.Handler {
	reply := func(w http.ResponseWriter, value any, err error) {
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.MarshalEncode(jsontext.NewEncoder(w), value, json.FormatNilSliceAsNull(true))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /charges", func(w http.ResponseWriter, r *http.Request) {
		var c charge
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1<<10), &c)
		if err == nil {
			c, err = l.add(c)
		}
		reply(w, c, err)
	})
	mux.HandleFunc("GET /charges", func(w http.ResponseWriter, r *http.Request) {
		found, err := l.find(func(c charge) bool { return c.Reference == r.FormValue("reference") })
		reply(w, found, err)
	})
	return mux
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
		next.ServeHTTP(discardResponse{http.Header{}}, r)
		panic(http.ErrAbortHandler)
	})
}

type discardResponse struct{ header http.Header }

func (d discardResponse) Header() http.Header          { return d.header }
func (discardResponse) Write(data []byte) (int, error) { return len(data), nil }
func (discardResponse) WriteHeader(int)                {}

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
