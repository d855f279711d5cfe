package remote

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

func TestClosingAnEndpointSaysWhichCallsWereSent(t *testing.T) {
	for name, connects := range map[string]bool{"the node ignores the dial": false, "the node ignores the request": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := New(Config{URL: "http://silent", Pin: NewPin(""), Transport: NewTransport(func(context.Context, string, string) (net.Conn, error) {
					if !connects {
						<-t.Context().Done()
						return nil, io.EOF
					}
					near, far := net.Pipe()
					go io.Copy(io.Discard, far) //nolint:errcheck // It ends when near is closed.
					return near, nil
				})})
				var failures [inFlight + 1]error // The last call stays in the queue.
				for i := range failures {
					go func() { _, failures[i] = e.Execute(t.Context(), []api.Op{api.Mark{Key: "k"}}) }()
					synctest.Wait()
				}
				e.Close()
				synctest.Wait()
				for i, err := range failures {
					want := api.AppliedNo
					if connects && i < inFlight {
						want = api.AppliedUnknown
					}
					if got := fault.From(err); got.Applied != want || !strings.Contains(got.Detail, "stopped waiting") {
						t.Errorf("call %d: got %v, want applied: %s", i, err, want)
					}
				}
			})
		})
	}
}
