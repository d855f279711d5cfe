package oncehttp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/dunglas/httpsfv"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// keySource names the place of the key, for a note or a refusal.
func (x *exchange) keySource() string { return cmp.Or(x.opts.KeyJSON, x.opts.KeyHeader) }

// keyAt returns the key that pointer selects in a JSON body, or "" if there is nothing there.
func keyAt(body []byte, pointer string) (string, error) {
	if len(body) > 0 && !jsontext.Value(body).IsValid(jsonobject.Lenient) {
		return "", errors.New("the body is not JSON")
	}
	switch value := jsonobject.At(body, pointer); value.Kind() {
	case 0, 'n':
		return "", nil
	case '0':
		return checkKey(string(value))
	case '"':
		return checkKey(jsonobject.Text(value))
	}
	return "", errors.New("it must be a string or a number")
}

// keyIn returns the key in the lines of the key header, or "" if there are no lines. Repeated lines
// must agree.
func keyIn(lines []string) (key string, _ error) {
	for i, line := range lines {
		next, err := parseKey(line)
		if err != nil {
			return "", err
		} else if i > 0 && next != key {
			return "", errors.New("it is there twice, with different keys")
		}
		key = next
	}
	return key, nil
}

// parseKey reads a key either as a quoted string of RFC 9651, which the draft asks for, or as the
// bare text that most clients send. Both spellings give the same key.
func parseKey(line string) (string, error) {
	key := strings.Trim(line, " \t")
	switch {
	case len(key) > 4*maxKeyBytes: // Skip parsing; the check of the length below refuses it.
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", errors.New("it must be printable ASCII")
	case strings.HasPrefix(key, `"`):
		item, err := httpsfv.UnmarshalItem([]string{key})
		if err != nil {
			return "", errors.New(`it starts with a quote, but is not one quoted string, such as "8e03978e"`)
		}
		key, _ = item.Value.(string)
	case strings.Contains(key, ","):
		return "", errors.New("it has a comma, as two keys joined by a proxy would; quote it if it is one")
	}
	return checkKey(key)
}

func checkKey(key string) (string, error) {
	switch {
	case strings.Trim(key, " ") == "":
		return "", errors.New("it is empty")
	case len(key) > maxKeyBytes:
		return "", fmt.Errorf("%d bytes is over the limit of %d", len(key), maxKeyBytes)
	case strings.ContainsFunc(key, unicode.IsControl):
		return "", errors.New("it has a control character")
	}
	return key, nil
}
