package mcphttp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// maxMembers limits the members of a message's params, and of their _meta. Both are read before the
// caller's credentials are checked, and a member takes more memory than its text.
const maxMembers = 256

var envelopeMembers = []string{"jsonrpc", "id", "method", "params", "result", "error"}

// ParseStrict reads a client's message, and refuses one that another parser might read differently.
// Some take the first of two members with one name, ignore the case of names, or end a string at a
// zero byte. Any of those could find a call that the guard did not see.
func ParseStrict(data []byte) (jsonobject.Object, error) {
	// If there are more members than this, one of those that were read is unknown or repeated.
	message, err := jsonobject.ParseFirst(data, len(envelopeMembers)+1)
	if err != nil {
		return nil, errors.New("the body must be one JSON object, and not a batch")
	}
	unknown := func(name string) bool { return !slices.Contains(envelopeMembers, name) }
	if names := message.Names(); !distinct(names) || slices.ContainsFunc(names, unknown) {
		return nil, errors.New("a message may have only the members that JSON-RPC defines, each of them once")
	}
	method := message.Text("method")
	if message.Get("method") != nil && !isPlain(method) {
		return nil, errors.New("the method must be a string of visible ASCII characters")
	}
	params, _ := jsonobject.ParseFirst(message.Get("params"), maxMembers+1)
	if meta, _ := jsonobject.ParseFirst(params.Get("_meta"), maxMembers+1); max(len(params), len(meta)) > maxMembers {
		return nil, fmt.Errorf("params and _meta may each have at most %d members", maxMembers)
	}
	if strings.EqualFold(method, "tools/call") {
		if method != "tools/call" || !message.Has("id") || params.Text("name") == "" || !distinct(params.Names()) {
			return nil, errors.New("a tools/call must be spelt so, and have an id, a tool's name, and no repeated member in its params")
		}
	}
	return message, nil
}

// distinct reports whether the names are plain, and differ in more than their case.
func distinct(names []string) bool {
	for i, name := range names {
		if !isPlain(name) || slices.ContainsFunc(names[:i], func(earlier string) bool { return strings.EqualFold(earlier, name) }) {
			return false
		}
	}
	return true
}

func isPlain(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// parseLine returns a server's message as one line and parsed, or nil if it is not a JSON object.
func parseLine(data []byte) ([]byte, jsonobject.Object) {
	if _, err := jsonobject.Parse(data); err != nil {
		return nil, nil
	}
	line := OneLine(data)
	message, _ := jsonobject.Parse(line)
	return line, message
}

// OneLine returns valid JSON without its line breaks, which can only be between its tokens.
func OneLine(data []byte) []byte {
	return slices.DeleteFunc(bytes.Clone(data), func(b byte) bool { return b == '\r' || b == '\n' })
}
