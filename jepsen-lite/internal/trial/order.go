package trial

import (
	"context"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

// Order says what to run, and what to do with the outcome.
type Order struct {
	history.Setup
	Out          string // the directory for the logs, the history and the reports
	CheckTimeout time.Duration
	// Quiet runs print no faults, and keep their history only if they fail. Saving a history takes
	// about as long as simulating it.
	Quiet bool
}

// Judge checks the history of a run, and saves it and its reports.
func (o Order) Judge(ctx context.Context, h *history.History) (*report.Report, error) {
	save := func() error { return h.Save(filepath.Join(o.Out, history.FileName)) }
	if !o.Quiet {
		if err := save(); err != nil {
			return nil, err
		}
	}
	r, err := o.Report(ctx, h)
	if err == nil && o.Quiet && !r.Passed {
		err = save()
	}
	return r, err
}

// Report checks a history, and saves its reports.
func (o Order) Report(ctx context.Context, h *history.History) (*report.Report, error) {
	judged := make(chan *report.Report, 1)
	go func() { judged <- report.New(h, check.Judge(h, o.CheckTimeout)) }() // Porcupine cannot be cancelled.
	select {
	case r := <-judged:
		return r, r.Save(o.Out)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
