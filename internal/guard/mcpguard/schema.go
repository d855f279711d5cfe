package mcpguard

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/internal/guard/jsonobject"
)

// validate checks value against schema, and says whether it could. It fetches nothing.
func validate(schema, value []byte) (checked bool, _ error) {
	var untyped, instance any
	if json.Unmarshal(schema, &untyped) != nil || json.Unmarshal(value, &instance) != nil {
		return false, nil //nolint:nilerr // the fault is not known to be the value's
	}
	var loosened loosening
	var parsed jsonschema.Schema
	if loosened.apply(untyped); loosened.dropped && loosened.negates || json.Unmarshal(jsonobject.Value(untyped), &parsed) != nil {
		return false, nil //nolint:nilerr // as above
	}
	switch draft := parsed.Schema; {
	case strings.Contains(draft, "json-schema.org/draft-07/"):
		parsed.Schema = "http://json-schema.org/draft-07/schema#"
	case draft == "" || strings.Contains(draft, "json-schema.org/draft/2020-12/"):
		parsed.Schema = ""
	default:
		return false, nil
	}
	parsed.ID = "" // or a subschema with the same one would take the root's place
	resolved, err := parsed.Resolve(nil)
	if err != nil || !affordable(&parsed, instance) {
		return false, nil //nolint:nilerr // as above
	}
	return true, resolved.Validate(instance)
}

// loosening takes out of a schema what the library cannot judge: multipleOf, which it
// checks in binary floating point, so that 19.99 is no multiple of 0.01; and a pattern
// that Go cannot compile, such as one that looks ahead.
type loosening struct {
	dropped bool
	negates bool // a subschema that admits more may then make the whole admit less
}

func (l *loosening) apply(schema any) {
	switch schema := schema.(type) {
	case map[string]any:
		for name, member := range schema {
			if beyondLibrary(name, member) {
				l.dropped = true
				delete(schema, name)
			}
			l.negates = l.negates || slices.Contains([]string{"not", "oneOf", "if", "maxContains"}, name)
			l.apply(member)
		}
	case []any:
		for _, element := range schema {
			l.apply(element)
		}
	}
}

func beyondLibrary(keyword string, argument any) bool {
	if pattern, ok := argument.(string); ok && keyword == "pattern" {
		_, err := regexp.Compile(pattern)
		return err != nil
	}
	_, isNumber := argument.(float64)
	return isNumber && keyword == "multipleOf"
}
