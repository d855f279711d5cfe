package bench

import (
	"cmp"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/load"
)

const (
	defaultCallers      = 256
	defaultBatchCallers = 16
	defaultBatch        = 100
	defaultKeys         = 50_000
	defaultDuration     = 5 * time.Second

	maxKeys     = 10_000_000
	maxInFlight = 65_536 // what a store's queue holds
	maxWarmup   = 5 * time.Second
)

// Options describes a run. Only Workload is required.
type Options struct {
	Workload Workload

	// Callers is how many calls are in flight at most: up to 16,384. The default
	// is 256, and 16 for [MarkBatch].
	Callers int

	// Rate is how many of the workload's units are due each second, up to 100
	// million. Latency then counts from when a call was due. By default each
	// caller starts a call when its last has ended.
	Rate float64

	// Duration is how long to measure: from 1 ms to 24 h, and 5 s by default. A
	// warm-up of a fifth as long, and of 5 s at most, comes before it.
	Duration time.Duration

	// Batch is the size of [MarkBatch]'s batches: up to 1,000, and 100 by
	// default. Batch times Callers is at most 65,536.
	Batch int

	// Keys is how many records [LookupHit], [LookupMiss] and [Mixed] write before
	// they start: up to 10 million, and 50,000 by default.
	Keys int

	// Progress, if set, is told in words for people what the run is doing, and
	// how far along that is, from 0 to 1. Its calls do not overlap.
	Progress func(stage string, fraction float64)
}

// Check returns the error that [Run] would for these options, if any. It starts
// with the name of the option, in lower case.
func (o Options) Check() error {
	_, err := o.complete()
	return err
}

// complete checks the options and fills in their defaults. Batch is then 1 for
// a workload that has no batches.
func (o Options) complete() (Options, error) {
	switch _, known := o.Workload.definition(); {
	case !known:
		return o, fmt.Errorf("workload: %.40q is not one of %v", o.Workload, Workloads())
	case o.Batch < 0 || o.Batch > api.MaxBatchOps:
		return o, fmt.Errorf("batch: %d is not from 1 to %d", o.Batch, api.MaxBatchOps)
	case o.Keys < 0 || o.Keys > maxKeys:
		return o, fmt.Errorf("keys: %d is not from 1 to %d", o.Keys, maxKeys)
	case o.Rate < 0 || o.Rate > load.MaxRate:
		return o, fmt.Errorf("rate: %.0f is not from 0 to %.0f", o.Rate, load.MaxRate)
	case o.Workload == MarkBatch:
		o.Callers, o.Batch = cmp.Or(o.Callers, defaultBatchCallers), cmp.Or(o.Batch, defaultBatch)
	default:
		o.Callers, o.Batch = cmp.Or(o.Callers, defaultCallers), 1
	}
	o.Keys, o.Duration = cmp.Or(o.Keys, defaultKeys), cmp.Or(o.Duration, defaultDuration)
	if o.Progress == nil {
		o.Progress = func(string, float64) {}
	}
	if err := o.load().Check(); err != nil {
		return o, err
	}
	if o.Callers*o.Batch > maxInFlight {
		return o, fmt.Errorf("callers: %d with batches of %d would overflow the store's queue of %d operations; give %s at most %d",
			o.Callers, o.Batch, maxInFlight, o.Workload, maxInFlight/o.Batch)
	}
	return o, nil
}

func (o Options) load() load.Config {
	return load.Config{
		Callers: o.Callers, Rate: o.Rate / float64(o.Batch),
		Warmup: min(max(o.Duration/5, 0), maxWarmup), Duration: o.Duration,
	}
}
