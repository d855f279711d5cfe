package resolve

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/envelope"
)

const maxLineBytes = 4 << 20

// Defaults are what the command line says of every decision.
type Defaults struct {
	Namespace string
	Ran       *bool
	Result    jsontext.Value // of one key; a line has its own
	Note      string

	// Raw stores a result as it is, for callers that claim and commit by
	// themselves, and not in the format that the wrappers replay.
	Raw bool
}

// Line is one line of a file: a decision, or why it is not one.
type Line struct {
	Number int
	End    int64 // in bytes of UTF-8
	Decision
	Err error
}

// Lines reads JSON Lines. It skips blank ones, and goes on after a bad one.
type Lines struct {
	in       *bufio.Reader
	defaults Defaults
	number   int
	offset   int64
}

// NewLines reads UTF-8, or the UTF-16 that PowerShell writes.
func NewLines(r io.Reader, defaults Defaults) *Lines {
	return &Lines{in: bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLineBytes), defaults: defaults}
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
		switch text = bytes.TrimSpace(text); {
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

// listed are the other fields of a record in a listing, which a line may keep.
var listed = []string{"fingerprint", "step", "attempts", "ttl", "created_at", "lease_until", "expires_at"}

func (def Defaults) parse(text []byte) (Decision, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil || fields == nil {
		return Decision{}, notAnObject(err)
	}
	var key, namespace, note, token string
	var ran *bool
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
			// Null is what a script writes when it could not tell, so no flag may fill it in.
			if kind := fields[name].Kind(); kind != 't' && kind != 'f' {
				errs = append(errs, errors.New("ran: must be true or false, with no quotes"))
			}
			ran = new(fields[name].Kind() == 't')
		case "token":
			token = strings.Trim(string(fields[name]), `"`)
		case "result":
			if fields[name].Kind() != 'n' {
				def.Result = fields[name]
			}
		default:
			if !slices.Contains(listed, name) {
				errs = append(errs, fmt.Errorf("%.40q is not a field; a line has namespace, key, token, ran, result and note", name))
			}
		}
	}
	if ran != nil && def.Ran != nil && *ran != *def.Ran {
		errs = append(errs, fmt.Errorf("ran: it is %t, and the command line says the opposite", *ran))
	}
	if namespace != "" && def.Namespace != "" && namespace != def.Namespace {
		errs = append(errs, fmt.Errorf("namespace: it is not %q, which the command line gives", def.Namespace))
	}
	if state != api.StateInDoubt {
		errs = append(errs, fmt.Errorf("state: it was %.20q when it was listed, and not in doubt", state))
	}
	def.Namespace, def.Ran, def.Note = cmp.Or(namespace, def.Namespace), cmp.Or(ran, def.Ran), cmp.Or(def.Note, note)
	d, err := def.Decide(key, token)
	d.UpdatedAt = seen
	return d, cmp.Or(append(errs, err)...)
}

func notAnObject(err error) error {
	const advice = "each line must be one JSON object, as `jq -c` writes them"
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w, at byte %d; %s", syntax.Err, syntax.ByteOffset, advice)
	}
	return errors.New(advice)
}

// Decide returns the decision on one key. It finds every fault that the store
// would find only after the takeover.
func (def Defaults) Decide(key, token string) (d Decision, err error) {
	d = Decision{Namespace: cmp.Or(def.Namespace, api.DefaultNamespace), Key: key, Note: def.Note}
	switch {
	case key == "":
		return d, errors.New("key: required")
	case def.Ran == nil:
		return d, errors.New(`say whether it ran: --ran or --did-not-run, or "ran" in its line`)
	case !*def.Ran && def.Result != nil:
		return d, errors.New("result: what did not run has none")
	}
	if d.Token, err = parseToken(token); err != nil {
		return d, err
	}
	if d.Ran = *def.Ran; d.Ran {
		d.Result, err = def.stored()
	}
	return d, err
}

// parseToken takes a float too, since some tools write any large number as one.
// Digits that such a tool has dropped only make a token that is refused.
func parseToken(text string) (api.Token, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	switch {
	case text == "" || text == "null":
		return 0, errors.New("token: required; it is in the record that you looked at")
	case err != nil || n < 1 || n > float64(api.MaxToken) || n != math.Trunc(n):
		return 0, fmt.Errorf("token: %.40q is not a token", text)
	}
	return api.Token(n), nil
}

func (def Defaults) stored() (stored []byte, err error) {
	switch {
	case def.Raw:
		stored = bytes.Clone(def.Result)
		if value := jsontext.Value(stored); value.IsValid() {
			err = value.Compact()
			stored = value
		}
	case def.Result == nil:
		stored, err = json.Marshal(envelope.Of[jsontext.Value]{Version: envelope.Version, NotKept: "it was resolved by hand, with no result"})
	default:
		stored, err = json.Marshal(envelope.Of[jsontext.Value]{Version: envelope.Version, Value: def.Result}, jsontext.PreserveRawStrings(true))
		err = cmp.Or(err, envelope.Check(def.Result))
	}
	if err == nil && len(stored) > api.MaxResultBytes {
		err = fmt.Errorf("%d bytes is over the limit of %d", len(stored), api.MaxResultBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("result: %w", err)
	}
	return stored, nil
}

// ResultOf returns a result as it was typed: JSON, or else text, as a string. Text
// that starts as an object or array does is JSON with a mistake in it.
func ResultOf(typed []byte) (jsontext.Value, error) {
	typed = bytes.TrimPrefix(typed, []byte("\uFEFF"))
	value := jsontext.Value(bytes.Clone(typed))
	err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if kind := value.Kind(); err == nil || kind == '{' || kind == '[' {
		return value, err
	}
	return jsontext.AppendQuote(nil, typed)
}
