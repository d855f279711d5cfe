package wire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
)

// SetField sets the named field from its text, which came from JSON, a query or a flag.
//
// Later code cannot tell a zero that was given from a field that was left out, so zeros are refused
// here. Otherwise the store would mint a key for an empty one, and give a zero lease the default.
func (o *Op) SetField(name, text string) *api.Error {
	var err error
	switch name {
	case "namespace":
		o.Namespace, err = text, NotEmpty(text)
	case "key":
		o.Key, err = text, NotEmpty(text)
	case "step":
		o.Step, err = text, NotEmpty(text)
	case "attempt":
		o.Attempt = text
	case "traceparent":
		o.Traceparent, err = text, NotEmpty(text)
	case "fingerprint":
		o.Fingerprint = new(text)
	case "note":
		o.Note = new(text)
	case "token":
		o.Token, err = parseToken(text)
	case "takeover":
		o.Takeover, err = parseToken(text)
	case "lease":
		o.Lease, err = parseMicros(text, api.MinDuration)
	case "ttl":
		o.Ttl, err = parseMicros(text, api.MinDuration)
	case "wait":
		o.Wait, err = parseMicros(text, 0)
	case "free_step":
		o.FreeStep, err = strconv.ParseBool(text)
	case "reconcile":
		o.Reconcile, err = strconv.ParseBool(text)
	default:
		err = errors.New("not a field that can be given as text")
	}
	if err == nil && !utf8.ValidString(text) {
		err = errors.New("not valid UTF-8")
	}
	if err != nil {
		return fault.Invalid("%s: %w", name, err)
	}
	return nil
}

// NotEmpty refuses the empty string.
func NotEmpty(text string) error {
	if text == "" {
		return errors.New("must not be empty")
	}
	return nil
}

func parseToken(text string) (uint64, error) {
	if strings.TrimSpace(text) == "" {
		return 0, fmt.Errorf("%q is not a token; a claim that was refused gets none, and has nothing to settle", text)
	}
	token, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil || token == 0 {
		return 0, fmt.Errorf("%.40q is not a token; give the whole number that the claim returned, in digits only", text)
	}
	return token, nil
}

func parseMicros(text string, least time.Duration) (int64, error) {
	d, err := duration.Parse(text)
	if err == nil && d < least {
		err = fmt.Errorf("%s is out of range; it must be at least %s", duration.Format(d), duration.Format(least))
	}
	return d.Microseconds(), err
}
