// Package erasure runs a redaction or a purge to its end, shows its progress, and waits for the scrub.
package erasure

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
)

// ExitSilent is the exit code if the data is erased, and a node that did not answer may still have its bytes.
const ExitSilent = 5

// ExitHelp describes the exit codes of an erasure.
const ExitHelp = `Exit codes: 0 done, 1 or 3 the store failed, so run it again, 2 bad input, 5 a node did not answer --wait.`

const scrubPoll = 100 * time.Millisecond

// Job is one erasure. Its exported fields are its report, which is also its JSON form.
type Job struct {
	Records  int      `json:"records"`
	Open     int      `json:"open"`
	Scrubbed []string `json:"scrubbed,omitempty"`
	Silent   []string `json:"silent,omitempty"`

	store    *api.Store
	progress io.Writer
	doing    string
	expected int64
	lastSaid time.Time
}

// New returns a job that reports its progress, under the name doing.
func New(store *api.Store, progress io.Writer, doing string) *Job {
	return &Job{store: store, progress: progress, doing: doing, lastSaid: time.Now()}
}

// Expect says how many records there are to be.
func (j *Job) Expect(records int64) { j.expected = records }

// Run calls step with each cursor in turn.
func (j *Job) Run(step func(cursor string) (api.Erased, error)) error {
	bar := display.NewBar(j.progress, j.doing, j.expected, progressbar.OptionShowCount())
	defer func() { _ = bar.Clear() }()
	for cursor := ""; ; {
		erased, err := step(cursor)
		if err != nil && cursor != "" {
			return partly(err, "it stopped after "+english.Plural(j.Records, "record", ""))
		} else if err != nil {
			return err
		}
		j.Records, j.Open, cursor = j.Records+erased.Records, j.Open+erased.Open, erased.Next
		if cursor == "" {
			return nil
		}
		if _ = bar.Set(j.Records); !display.IsTerminal(j.progress) {
			j.sayNowAndThen("%s: %d records", j.doing, j.Records)
		}
	}
}

// partly returns the error of a job that has had some of its effect.
func partly(err error, how string) error {
	failure := *fault.From(err)
	failure.Applied, failure.Detail = api.AppliedUnknown, how+", so run it again: "+failure.Detail
	return &failure
}

func (j *Job) sayNowAndThen(format string, args ...any) {
	if time.Since(j.lastSaid) >= display.ProgressInterval {
		j.lastSaid = time.Now()
		fmt.Fprintln(j.progress, display.Printable(fmt.Sprintf(format, args...)))
	}
}

// AwaitScrub orders a scrub, and waits until every node that answers has done it.
func (j *Job) AwaitScrub(ctx context.Context) error {
	var scrub api.Scrub
	for {
		nodes, err := j.store.Scrub(ctx, scrub)
		if err != nil {
			return partly(err, "the data is erased, but the files may not be scrubbed yet")
		}
		if len(nodes.Busy) == 0 {
			j.Scrubbed, j.Silent = nodes.Done, nodes.Silent
			return nil
		}
		j.sayNowAndThen("scrubbing: waiting for %s; status says if a disk lacks the room", english.WordSeries(nodes.Busy, "and"))
		scrub.Index = nodes.Index
		backoff.Sleep(ctx, scrubPoll) // If ctx ends, the next call says so.
	}
}

// Print says where the bytes still are, or prints the whole report as JSON.
func (j *Job) Print(w io.Writer, asJSON bool) error {
	if asJSON {
		return display.JSON(w, j)
	}
	text := "What has been erased leaves the store's files within a day, or with --wait at once."
	if len(j.Scrubbed) > 0 {
		text = fmt.Sprintf("What has been erased is in no file of %s.", english.WordSeries(j.Scrubbed, "or"))
	}
	if len(j.Silent) > 0 {
		text += fmt.Sprintf(" There was no answer from %s, where it stays until that is back.", english.WordSeries(j.Silent, "and"))
	}
	_, err := fmt.Fprintln(w, display.Printable(text))
	return err
}
