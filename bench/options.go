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
	maxInFlight = 65_536 // the number of operations that a store's queue holds
	maxWarmup   = 5 * time.Second
)

// Options describes a run. Only Workload is required.
type Options struct {
	Workload Workload

	// Callers is the most calls that are in flight at once, and may be up to 16,384. The default is
	// 256, or 16 for [MarkBatch].
	Callers int

	// Rate, if set, is how many of the workload's units are due each second, up to 100 million.
	// Latency then counts from when a call was due. Without a rate, each caller starts a call as
	// soon as its last one has ended.
	Rate float64

	// Duration is how long to measure, from 1 ms to 24 h. The default is 5 s. A warm-up comes
	// first, which lasts a fifth as long but no more than 5 s.
	Duration time.Duration

	// Batch is the number of marks in a batch of [MarkBatch], up to 1,000. The default is 100.
	// Batch times Callers must not exceed 65,536.
	Batch int

	// Keys is how many records [LookupHit], [LookupMiss] and [Mixed] write before they start, up to
	// 10 million. The default is 50,000.
	Keys int

	// Progress, if set, is called with the stage that the run is in, as a word to show to the user,
	// and with how much of that stage is done, from 0 to 1. Its calls do not overlap.
	Progress func(stage string, fraction float64)
}

// Check returns the error that [Run] would return for these options, if any. The message starts
// with the name of the option in lower case, so that a command can present it as a flag.
func (o Options) Check() error {
	_, err := o.complete()
	return err
}

// complete checks the options and fills in their defaults. It sets Batch to 1 for a workload that
// has no batches.
func (o Options) complete() (Options, error) {
	_, known := o.Workload.definition()
	switch {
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
