package once_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

var errTimeout = errors.New("the broker timed out")

// world is the tests' fixture: an embedded store on a fake clock, and a count of real effects.
// Inside it, time.Sleep moves the clock and takes no real time.
type world struct {
	*testing.T
	store   *api.Store
	effects atomic.Int64
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open(t.TempDir(), engine.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		test(&world{T: t, store: store})
	})
}

type work = func(context.Context) (int64, error)

// charge has an effect, and returns its number.
func (w *world) charge(context.Context) (int64, error) { return w.effects.Add(1), nil }

// chargeThen has an effect, and fails with err.
func (w *world) chargeThen(err error) work {
	return func(context.Context) (int64, error) { return w.effects.Add(1), err }
}

// slowly has an effect after d.
func (w *world) slowly(d time.Duration) work {
	return func(ctx context.Context) (int64, error) {
		select {
		case <-time.After(d):
			return w.charge(ctx)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func failing(err error) work { return func(context.Context) (int64, error) { return 0, err } }

type outcome struct {
	once.Result[int64]
	err error
}

func (w *world) do(op once.Op, fn work, options ...once.Option[int64]) outcome {
	result, err := once.Do(w.Context(), w.store, op, fn, options...)
	return outcome{result, err}
}

// start calls Do in the background, and returns once every goroutine is blocked or done.
func (w *world) start(store *api.Store, op once.Op, fn work, options ...once.Option[int64]) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := once.Do(w.Context(), store, op, fn, options...)
		done <- outcome{result, err}
	}()
	synctest.Wait()
	return done
}

func (w *world) wantRun(got outcome, value int64) {
	w.Helper()
	if got.err != nil || got.Replayed || got.Value != value {
		w.Fatalf("got %+v, %v; want a first run with %d", got.Result, got.err, value)
	}
}

func (w *world) wantReplay(got outcome, value int64) {
	w.Helper()
	if got.err != nil || !got.Replayed || got.Value != value {
		w.Fatalf("got %+v, %v; want a replay of %d", got.Result, got.err, value)
	}
}

func (w *world) wantCode(got outcome, code once.Code) {
	w.Helper()
	if once.CodeOf(got.err) != code {
		w.Fatalf("got %+v, %v; want %s", got.Result, got.err, code)
	}
}

func (w *world) wantEffects(n int64) {
	w.Helper()
	if got := w.effects.Load(); got != n {
		w.Fatalf("there were %d effects, want %d", got, n)
	}
}

func (w *world) wantState(key string, state api.State) api.Record {
	w.Helper()
	record := w.must(api.Lookup{Key: key})
	if record.State != state {
		w.Fatalf("%s is %s, want %s", key, record.State, state)
	}
	return record
}

// must sends op straight to the store, as an operator would, and fails the test if it is refused.
func (w *world) must(op api.Op) api.Record {
	w.Helper()
	answer, err := w.store.Do(w.Context(), op)
	if err != nil || answer.Outcome != api.OK && answer.Outcome != api.Claimed {
		w.Fatalf("%+v: %s, %v", op, answer.Outcome, err)
	}
	return answer.Record
}

// link returns a view of the store in which a call fails as unavailable whenever down returns true.
func (w *world) link(down func(api.Op) bool) *api.Store {
	return testkit.Intercept(w.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		if down(ops[0]) {
			return nil, fault.Unavailable("the link is down")
		}
		return send()
	})
}

func is[T api.Op](op api.Op) bool {
	_, ok := op.(T)
	return ok
}
