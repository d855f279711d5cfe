package once

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/notes"
)

// doubt is how long a record has been in doubt.
//
// A reconciler's takeover resets the record's times, so retries that came faster
// than the settling delay would put its end off for ever. The reconciler
// therefore writes the true start in the note's last line. The line names its
// grant, and so says nothing once anyone else has been granted the key.
type doubt struct {
	since   time.Time
	grant   int    // the number that the next grant will have
	earlier string // the note, without that line
}

var doubtLine = regexp.MustCompile(`(?:\A|\n)in doubt since (\S+), at grant (\d+): .*\z`)

func doubtOf(record api.Record) doubt {
	d := doubt{since: record.LeaseUntil, grant: record.Attempts + 1, earlier: record.Note}
	if record.UpdatedAt.After(d.since) { // abandoned by a holder that outlived its lease
		d.since = record.UpdatedAt
	}
	if line := doubtLine.FindStringSubmatch(record.Note); line != nil {
		d.earlier = strings.TrimSuffix(record.Note, line[0])
		if since, err := time.Parse(time.RFC3339Nano, line[1]); err == nil && line[2] == strconv.Itoa(record.Attempts) {
			d.since = since
		}
	}
	return d
}

func beingReconciled(record api.Record) bool {
	line := doubtLine.FindStringSubmatch(record.Note)
	return record.State == api.StatePending && line != nil && line[2] == strconv.Itoa(record.Attempts)
}

// note returns the note of the next grant.
func (d doubt) note(reason string) string {
	return notes.WithLine(d.earlier, fmt.Sprintf("in doubt since %s, at grant %d: %s", d.since.Format(time.RFC3339Nano), d.grant, reason))
}

// callersNote keeps a caller's text from passing for a reconciler's line.
func callersNote(note string) string {
	switch {
	case note == api.Empty:
		return ""
	case strings.Contains(note, "in doubt since ") && doubtLine.MatchString(note):
		return note + "\n"
	}
	return note
}
