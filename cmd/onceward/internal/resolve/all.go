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
	// A group of lines is sent once it has this many, or this much in results.
	groupLines = 500
	groupBytes = 2 << 20

	// maxRemembered is how many lines a later one is compared with. After that
	// only the store refuses a second decision, and a dry run does not show it.
	maxRemembered = 1 << 20
)

// Action is [Settle] or [Check].
type Action func(context.Context, *api.Store, []Decision) ([]Report, error)

// All acts on each of lines, and tells of each in turn. It stops at an error of
// the file or the store; it has then told of every line that it may have acted on.
func All(ctx context.Context, store *api.Store, lines *Lines, act Action, tell func(Line, Report)) error {
	g, seen := new(group), earlier{}
	for {
		line, unread := lines.Next()
		if unread != nil || len(g.lines) == groupLines || g.bytes > groupBytes {
			if err := g.send(ctx, store, act, tell); err != nil {
				return err
			}
			g = new(group)
		}
		if errors.Is(unread, io.EOF) {
			return nil
		} else if unread != nil {
			return unread
		}
		g.add(line, seen.screen(line))
	}
}

// earlier is what the lines so far have said, by the grant that each was about.
type earlier map[fingerprint.Digest]said

type said struct {
	line     int
	decision fingerprint.Digest
}

// screen returns the report on a line that is not for the store, or else none.
func (e earlier) screen(line Line) Report {
	if line.Err != nil {
		return Report{Outcome: Invalid, Reason: line.Err.Error()}
	}
	grant := fingerprint.Bytes(fmt.Appendf(nil, "%q%q%d", line.Namespace, line.Key, line.Token))
	decision := fingerprint.Bytes(fmt.Appendf(nil, "%t%s", line.Ran, line.Result))
	switch first, seen := e[grant]; {
	case seen && first.decision == decision:
		return Report{Outcome: Repeated}
	case seen:
		return Report{Outcome: Refused, Reason: fmt.Sprintf("line %d says otherwise, and came first", first.line)}
	case len(e) < maxRemembered:
		e[grant] = said{line.Number, decision}
	}
	return Report{}
}

type group struct {
	lines     []Line
	screened  []Report   // for each line
	decisions []Decision // of the lines with no report yet
	bytes     int
}

func (g *group) add(line Line, screened Report) {
	g.lines, g.screened = append(g.lines, line), append(g.screened, screened)
	if g.bytes += len(line.Key) + len(line.Note) + len(line.Result); screened.Outcome == "" {
		g.decisions = append(g.decisions, line.Decision)
	}
}

func (g *group) send(ctx context.Context, store *api.Store, act Action, tell func(Line, Report)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	reports, err := act(ctx, store, g.decisions)
	if failure, ok := errors.AsType[*api.Error](err); ok && failure.Applied == api.AppliedNo {
		return err
	}
	for i, line := range g.lines {
		switch {
		case g.screened[i].Outcome != "":
			tell(line, g.screened[i])
		case err != nil:
			tell(line, Report{Outcome: Unknown, Reason: "the store did not answer"})
		default:
			tell(line, reports[0])
			reports = reports[1:]
		}
	}
	return err
}
