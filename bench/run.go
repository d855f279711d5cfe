package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/bench/internal/load"
)

const (
	// shortTTL is the TTL of a record that the run does not use again. A record that it does use
	// again lasts this much longer than the run is expected to.
	shortTTL = time.Minute

	// preloadPerKey is the time allowed for preloading one key, which is far more than it takes.
	preloadPerKey = time.Millisecond

	progressInterval = 100 * time.Millisecond
)

// ErrWrongAnswer is wrapped by the error of a run in which the store gave an answer that the
// contract forbids, such as a second grant or another key's result.
var ErrWrongAnswer = checked.ErrWrongAnswer

// Result is what a run measured, after its warm-up.
type Result struct {
	Workload  Workload
	Namespace string
	Callers   int
	Batch     int     // the units in one call, which is 1 except in MarkBatch
	Rate      float64 // the rate that was asked for, or 0 if there was none

	Unit      string // what Rate, Count, PerSecond and Missed count, such as "cycles"
	Count     uint64
	Elapsed   time.Duration
	PerSecond float64

	P50, P90, P99, P999, Max time.Duration

	// Behind is true if the run could not keep up with Rate. Missed counts the units that were due,
	// but had still not started a second after the end. They count in the latencies with the time
	// that they had waited so far, so the true latencies are higher still.
	Behind bool
	Missed uint64

	curve    []load.Quantile
	timeline []load.Interval
}

// run is the state of one call of Run. Its options have their defaults filled in.
type run struct {
	Options
	definition definition
	store      *api.Store
	namespace  string
	fresh      *checked.Records // records that only one task uses
	kept       *checked.Records // records that are used again, and so must outlast the run
	storm      storm
	unanswered unanswered
}

// Run measures one workload on store. The first error or wrong answer ends it.
//
// When ctx ends, Run waits for the calls in flight and releases its open records before it returns.
// If it cannot release them, its error says so and names the namespace.
func Run(ctx context.Context, store *api.Store, opts Options) (Result, error) {
	r, err := newRun(store, opts)
	if err != nil {
		return Result{}, err
	}
	// Fail here if the store cannot be reached. Later, the error would also warn of open records,
	// although none has been written.
	if err := store.Admin().Ready(ctx); err != nil {
		return Result{}, err
	}
	if err := r.preload(ctx); err != nil {
		return Result{}, fmt.Errorf("%s: preload: %w", r.Workload, err)
	}
	m, err := r.measure(ctx)
	err = errors.Join(err, r.settle(context.WithoutCancel(ctx), m.Count))
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", r.Workload, err)
	}
	return r.result(m), nil
}

func newRun(store *api.Store, opts Options) (*run, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	r := &run{
		Options: opts, store: store, namespace: "bench-" + strings.ToLower(rand.Text()[:10]),
		storm: storm{keys: map[uint64]answers{}},
	}
	r.definition, _ = opts.Workload.definition()
	r.fresh = checked.New(store, r.namespace, shortTTL)
	r.kept = checked.New(store, r.namespace, r.preloadAllowance()+maxWarmup+r.Duration+shortTTL)
	return r, nil
}

func (r *run) preloadAllowance() time.Duration {
	if !r.definition.preloads {
		return 0
	}
	return time.Minute + time.Duration(r.Keys)*preloadPerKey
}

func (r *run) preload(ctx context.Context) error {
	if !r.definition.preloads {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.preloadAllowance(), errors.New("it is so slow that keys would expire during the run; use fewer"))
	defer cancel()
	return r.kept.Fill(ctx, 0, uint64(r.Keys), func(marked uint64) { r.Progress("preloading", float64(marked)/float64(r.Keys)) })
}

func (r *run) measure(ctx context.Context) (load.Measurement, error) {
	cfg, began := r.load(), time.Now()
	stop := load.Every(progressInterval, func() {
		r.Progress("running", min(float64(time.Since(began))/float64(cfg.Warmup+cfg.Duration), 1))
	})
	m, err := load.Run(ctx, cfg, r.task(ctx))
	stop()
	if err != nil {
		return m, err
	}
	return m, r.checkStormEdges()
}

func (r *run) result(m load.Measurement) Result {
	for i := range m.Timeline {
		m.Timeline[i].PerSecond *= float64(r.Batch)
	}
	return Result{
		Workload: r.Workload, Namespace: r.namespace, Callers: r.Callers, Batch: r.Batch, Rate: r.Rate,
		Unit: r.definition.unit, Count: m.Count * uint64(r.Batch), Elapsed: m.Elapsed, PerSecond: m.PerSecond * float64(r.Batch),
		P50: m.P50, P90: m.P90, P99: m.P99, P999: m.P999, Max: m.Max,
		Behind: m.Behind, Missed: m.Missed * uint64(r.Batch),
		curve: m.Curve, timeline: m.Timeline,
	}
}
