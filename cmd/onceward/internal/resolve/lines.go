package resolve

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

const maxLineBytes = 4 << 20

// Line is one line of a file. It holds either a decision or the reason that the line is invalid.
type Line struct {
	Number int
	End    int64 // the offset after the line, in bytes of UTF-8
	Decision
	Err error
}

// Lines reads decisions from JSON Lines. It skips blank lines, and carries on after an invalid one.
type Lines struct {
	in       *bufio.Reader
	defaults Defaults
	number   int
	offset   int64
}

// NewLines returns a reader of r, which may be UTF-8, or UTF-16 as PowerShell writes it.
func NewLines(r io.Reader, defaults Defaults) *Lines {
	return &Lines{in: bufio.NewReaderSize(textfile.NewReader(r), maxLineBytes), defaults: defaults}
}

// Next returns the next line, or [io.EOF].
func (l *Lines) Next() (Line, error) {
	for {
		text, err := l.in.ReadSlice('\n')
		l.number++
		line, tooLong := Line{Number: l.number}, errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			l.offset += int64(len(text))
			text, err = l.in.ReadSlice('\n')
		}
		l.offset += int64(len(text))
		line.End = l.offset
		text = bytes.TrimSpace(text)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return line, err
		case tooLong:
			line.Err = fmt.Errorf("it is over the limit of %d bytes", maxLineBytes)
			return line, nil
		case len(text) > 0:
			line.Decision, line.Err = l.defaults.parse(text)
			return line, nil
		case err != nil:
			return line, err
		}
	}
}

// ignoredFields are the other fields that `list --json` prints. A line may keep them.
var ignoredFields = []string{"fingerprint", "step", "attempts", "ttl", "created_at", "lease_until", "expires_at", "in_doubt_since", "quiet_since", "downstream_key"}

func (def Defaults) parse(text []byte) (Decision, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil || fields == nil {
		return Decision{}, notAnObject(err)
	}
	var key, namespace, note, token string
	var ran *bool
	var failed bool
	var seen time.Time
	state := api.StateInDoubt
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		read := func(into any, kind string) {
			if json.Unmarshal(fields[name], into) != nil {
				errs = append(errs, fmt.Errorf("%s: must be %s", name, kind))
			}
		}
		switch name {
		case "key":
			read(&key, "a string")
		case "namespace":
			read(&namespace, "a string")
		case "note":
			read(&note, "a string")
		case "state":
			read(&state, "a string")
		case "updated_at":
			read(&seen, "a time, as in the listing")
		case "ran":
			// A script writes null when it could not tell. That is refused, so that --ran or
			// --did-not-run cannot fill it in.
			if kind := fields[name].Kind(); kind != 't' && kind != 'f' {
				errs = append(errs, errors.New("ran: must be true or false, with no quotes"))
			}
			ran = new(fields[name].Kind() == 't')
		case "failed":
			read(&failed, "true or false, with no quotes")
		case "token":
			token = strings.Trim(string(fields[name]), `"`)
		case "result":
			if fields[name].Kind() != 'n' {
				def.Result, _ = httpapi.Compact(fields[name])
			}
		default:
			if !slices.Contains(ignoredFields, name) {
				errs = append(errs, fmt.Errorf("%.40q is not a field; a line has namespace, key, token, ran, failed, result and note", name))
			}
		}
	}
	errs = append(errs, def.setOutcome(ran, failed))
	if namespace != "" && def.Namespace != "" && namespace != def.Namespace {
		errs = append(errs, fmt.Errorf("namespace: it is not %q, which the command line gives", def.Namespace))
	}
	if state != api.StateInDoubt {
		errs = append(errs, fmt.Errorf("state: it was %.20q when it was listed, and not in doubt", state))
	}
	def.Namespace, def.Note = cmp.Or(namespace, def.Namespace), cmp.Or(def.Note, note)
	d, err := def.Decide(key, token)
	d.UpdatedAt, d.Listed = seen, note != "" && d.Note == note
	return d, cmp.Or(append(errs, err)...)
}

// setOutcome takes what a line says of the work, which must agree with the command line if both say.
func (def *Defaults) setOutcome(ran *bool, failed bool) error {
	switch {
	case failed && ran != nil && !*ran:
		return errors.New("ran and failed: work that failed has run; leave ran out")
	case failed:
		ran = new(true)
	case ran == nil:
		return nil
	}
	if def.Ran != nil && *ran != *def.Ran {
		return fmt.Errorf("ran: it is %t, and the command line says the opposite", *ran)
	} else if def.Ran != nil && failed != def.Failed {
		return fmt.Errorf("failed: it is %t, and the command line says the opposite", failed)
	}
	def.Ran, def.Failed = ran, failed
	return nil
}

func notAnObject(err error) error {
	const advice = "each line must be one JSON object, as `jq -c` writes them"
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w, at byte %d; %s", syntax.Err, syntax.ByteOffset, advice)
	}
	return errors.New(advice)
}
