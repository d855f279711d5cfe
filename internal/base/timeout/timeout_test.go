package timeout

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestItEndsAsWithTimeoutDoes(t *testing.T) {
	cause := errors.New("the caller has left")
	for name, c := range map[string]struct {
		end        func(cancel context.CancelCauseFunc)
		err, cause error
	}{
		"its deadline": {func(context.CancelCauseFunc) { <-time.After(time.Second) }, context.DeadlineExceeded, context.DeadlineExceeded},
		"its parent":   {func(cancel context.CancelCauseFunc) { cancel(cause) }, context.Canceled, cause},
	} {
		for _, asked := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				ctx := After(parent, time.Second)
				defer ctx.Release()
				if asked {
					ctx.Done()
				}
				if err := ctx.Err(); err != nil {
					t.Fatalf("it has ended at once: %v", err)
				}
				c.end(cancel)
				synctest.Wait()
				if err, cause := ctx.Err(), context.Cause(ctx); !errors.Is(err, c.err) || !errors.Is(cause, c.cause) {
					t.Errorf("by %s, asked %t: got %v because of %v", name, asked, err, cause)
				}
				<-ctx.Done() // in a bubble, a wait for ever fails the test
			})
		}
	}
}

func TestAChildEndsWithItAndTheEarlierDeadlineCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		inner := After(t.Context(), time.Second)
		defer inner.Release()
		outer := After(inner, time.Hour)
		defer outer.Release()
		child, cancel := context.WithCancel(outer)
		defer cancel()
		<-child.Done()
		if deadline, _ := child.Deadline(); deadline.Sub(began) != time.Second || time.Since(began) != time.Second {
			t.Errorf("it ended after %s, with a deadline after %s", time.Since(began), deadline.Sub(began))
		}
	})
}

func TestACallThatIsAnsweredInTimeMakesNoTimer(t *testing.T) {
	ctx := After(t.Context(), time.Hour)
	done, deadline := Split(ctx)
	if ctx.Err() != nil || done != t.Context().Done() || deadline.IsZero() || ctx.started.Load() != nil {
		t.Errorf("got %+v", ctx)
	}
}

func TestNestedContextsShareTheEarlierDeadlineAndMakeNoTimer(t *testing.T) {
	for _, c := range [][2]time.Duration{{time.Minute, time.Hour}, {time.Hour, time.Minute}} {
		outer := After(t.Context(), c[0])
		done, deadline := Split(After(outer, c[1]))
		if done != t.Context().Done() || time.Until(deadline) > time.Minute || outer.started.Load() != nil {
			t.Errorf("%v: got the deadline %s", c, deadline)
		}
	}
}
