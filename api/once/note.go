package once

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
)

// maxReasonBytes bounds an error's text in a note or a stored result.
const maxReasonBytes = 1 << 10

// withLine returns note with one more line, cut to fit a record.
func withLine(note, line string) string {
	line = clip(strings.Join(strings.Fields(line), " "), maxReasonBytes)
	if note == "" {
		return line
	}
	return clip(note, api.MaxNoteBytes-len(line)-1) + "\n" + line
}

// clip returns text as valid UTF-8 of at most limit bytes.
func clip(text string, limit int) string {
	const ellipsis = "…"
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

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

// note returns the note of the next grant.
func (d doubt) note(reason string) string {
	return withLine(d.earlier, fmt.Sprintf("in doubt since %s, at grant %d: %s", d.since.Format(time.RFC3339Nano), d.grant, reason))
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
