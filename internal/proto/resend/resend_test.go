package resend

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

func TestQuickRefusalsNeverEndInAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 20 * time.Millisecond
		for timeout := 500 * time.Millisecond; timeout < time.Second; timeout += time.Millisecond {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			var lastSend time.Time
			_, err := Write(ctx, Policy{Life: t.Context()}, func() (none struct{}, _ error) {
				lastSend = time.Now()
				select {
				case <-time.After(roundTrip):
					return none, fault.Unavailable("no leader")
				case <-ctx.Done():
					return none, fault.Ended(ctx, api.AppliedUnknown)
				}
			})
			cancel()
			if fault.From(err).Applied != api.AppliedNo || !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("after %s it gives %v", timeout, err)
			}
			if unused := time.Since(lastSend); unused > roundTrip+2*longestPause {
				t.Fatalf("of %s, it left %s unused", timeout, unused)
			}
		}
	})
}
