package resolve

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/envelope"
)

// Defaults hold the values from the command line, which apply to every decision.
type Defaults struct {
	Namespace string
	Ran       *bool
	Failed    bool           // It ran, and failed for good.
	Result    jsontext.Value // only for a single key; each line of a file has its own
	Note      string

	// Raw stores a result as it is, for callers that claim and commit by themselves. Otherwise the
	// result is wrapped in the envelope that once.Do and the guards replay.
	Raw bool
}

// Decide returns the decision on one key. It checks the result now, because the store would refuse
// a bad one only after the key had been taken over.
func (def Defaults) Decide(key, token string) (d Decision, err error) {
	d = Decision{Namespace: cmp.Or(def.Namespace, api.DefaultNamespace), Key: key, Note: def.Note}
	switch {
	case key == "":
		return d, errors.New("key: required")
	case def.Ran == nil:
		return d, errors.New(`say whether it ran: --ran, --failed or --did-not-run, or "ran" in its line`)
	case !*def.Ran && def.Result != nil:
		return d, errors.New("result: what did not run has none")
	}
	result := envelope.Given(def.Result)
	if err := result.CheckNotEmpty(); err != nil {
		return d, err
	}
	if d.Token, err = parseToken(token); err != nil {
		return d, err
	}
	d.Ran, d.Failed = *def.Ran, def.Failed
	switch {
	case !d.Ran:
	case !def.Raw:
		d.Result, err = result.Stored(d.Failed)
	case len(result) > api.MaxResultBytes:
		err = fmt.Errorf("%d bytes is over the limit of %d", len(result), api.MaxResultBytes)
	default:
		d.Result = result
	}
	if err != nil {
		return d, fmt.Errorf("result: %w", err)
	}
	return d, nil
}

// parseToken also accepts a float, because some JSON tools write every large number as one. If such
// a tool has dropped digits, the token merely fails to match, and the decision is refused.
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

// ResultOf returns a result that the user typed as JSON. Text that is not JSON becomes a JSON
// string. But text that starts with a brace or a bracket was probably meant as JSON, so its syntax
// error is returned.
func ResultOf(typed []byte) (jsontext.Value, error) {
	value := jsontext.Value(bytes.Clone(typed))
	err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	kind := value.Kind()
	if err == nil || kind == '{' || kind == '[' {
		return value, err
	}
	return jsontext.AppendQuote(nil, typed)
}
