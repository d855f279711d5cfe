package resolve

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

const (
	// A chunk of lines is sent to the store once it reaches either of these sizes.
	chunkLines = 500
	chunkBytes = 2 << 20

	// maxRemembered is how many lines are remembered in order to detect a second decision on the
	// same grant. Beyond that, only the store refuses one, so a dry run does not show it.
	maxRemembered = 1 << 20
)

// Action is [Settle] or [Check].
type Action func(context.Context, *api.Store, []Decision) ([]Report, error)

// All applies act to every line, and calls report for each in order. It stops if the file or the
// store fails. By then it has reported every line that it may have acted on.
func All(ctx context.Context, store *api.Store, lines *Lines, act Action, report func(Line, Report)) error {
	c, seen := new(chunk), seenLines{}
	for {
		line, readErr := lines.Next()
		if readErr != nil || len(c.lines) == chunkLines || c.bytes > chunkBytes {
			if err := c.send(ctx, store, act, report); err != nil {
				return err
			}
			c = new(chunk)
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
		c.add(line, seen.screen(line))
	}
}

// seenLines maps the digest of a grant to the first line that decided on it.
type seenLines map[fingerprint.Digest]seenLine

type seenLine struct {
	line     int
	decision fingerprint.Digest
}

// screen returns the report for a line that need not go to the store, because it is invalid or an
// earlier line has the same grant. For any other line it returns the zero Report.
func (s seenLines) screen(line Line) Report {
	if line.Err != nil {
		return Report{Outcome: Invalid, Reason: line.Err.Error()}
	}
	grant := fingerprint.Bytes(fmt.Appendf(nil, "%q%q%d", line.Namespace, line.Key, line.Token))
	decision := fingerprint.Bytes(fmt.Appendf(nil, "%t%t%s", line.Ran, line.Failed, line.Result))
	first, seen := s[grant]
	switch {
	case seen && first.decision == decision:
		return Report{Outcome: Repeated}
	case seen:
		return Report{Outcome: Refused, Reason: fmt.Sprintf("line %d says otherwise, and came first", first.line)}
	case len(s) < maxRemembered:
		s[grant] = seenLine{line.Number, decision}
	}
	return Report{}
}

// chunk is a run of lines that go to the store together.
type chunk struct {
	lines     []Line
	screened  []Report   // one for each line; zero if the store decides
	decisions []Decision // those of the lines whose report is zero
	bytes     int
}

func (c *chunk) add(line Line, screened Report) {
	c.lines, c.screened = append(c.lines, line), append(c.screened, screened)
	c.bytes += len(line.Key) + len(line.Note) + len(line.Result)
	if screened.Outcome == "" {
		c.decisions = append(c.decisions, line.Decision)
	}
}

func (c *chunk) send(ctx context.Context, store *api.Store, act Action, report func(Line, Report)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	reports, err := act(ctx, store, c.decisions)
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Applied == api.AppliedNo {
		return err
	}
	for i, line := range c.lines {
		switch {
		case c.screened[i].Outcome != "":
			report(line, c.screened[i])
		case err != nil:
			report(line, Report{Outcome: Unknown, Reason: "the store did not answer"})
		default:
			report(line, reports[0])
			reports = reports[1:]
		}
	}
	return err
}
