package mcpguard

import (
	"regexp"
	"slices"
	"strings"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/jsonschema-go/jsonschema"
)

// validate checks value against schema. If the schema cannot be applied reliably or within the
// limits of [withinLimits], checked is false and there is no error: the caller must then assume
// nothing about the value.
func validate(schema, value []byte) (checked bool, _ error) {
	var instance, understood any
	parsed := parseSchema(schema)
	// Measure the schema as the library has read it, since it also takes "$REF" for "$ref".
	if parsed == nil || !decodes(value, &instance) || !reencodes(parsed, &understood) || !withinLimits(understood, instance) {
		return false, nil
	}
	resolved, err := parsed.Resolve(nil) // With no loader, it fetches no remote schema.
	if err != nil {
		return false, nil //nolint:nilerr // the fault is the schema's, and not the value's
	}
	return true, resolved.Validate(instance)
}

// parseSchema returns a schema that accepts every value which text accepts, or nil if the library
// cannot express one.
func parseSchema(text []byte) *jsonschema.Schema {
	var untyped any
	if !decodes(text, &untyped) || !safeToParse(untyped) {
		return nil
	}
	var loosened loosening
	loosened.apply(untyped)
	parsed := new(jsonschema.Schema)
	if loosened.dropped && loosened.negates || !reencodes(untyped, parsed) {
		return nil
	}
	// jsonschema-go v0.4.3 knows only two drafts, and only by their exact URLs
	// (jsonschema/validate.go:30).
	switch draft := parsed.Schema; {
	case strings.Contains(draft, "json-schema.org/draft-07/"):
		parsed.Schema = "http://json-schema.org/draft-07/schema#"
	case draft == "" || strings.Contains(draft, "json-schema.org/draft/2020-12/"):
		parsed.Schema = ""
	default:
		return nil
	}
	// A subschema with the same $id would replace the root as the target of references
	// (jsonschema/resolve.go:455), and withinLimits would then measure the wrong targets.
	parsed.ID = ""
	return parsed
}

// decodes reads JSON by the rules of encoding/json, as the library does, and reports success.
func decodes(text []byte, into any) bool { return jsonv1.Unmarshal(text, into) == nil }

// reencodes fills into from the JSON of from, and reports success.
func reencodes(from, into any) bool {
	text, err := jsonv1.Marshal(from)
	return err == nil && decodes(text, into)
}

// loosening removes from a schema the keywords that jsonschema-go v0.4.3 gets wrong or rejects. It
// checks multipleOf in binary floating point, so that 19.99 is no multiple of 0.01
// (jsonschema/validate.go:164). It rejects a pattern that Go cannot compile, such as one that
// looks ahead (jsonschema/resolve.go:346).
type loosening struct {
	dropped bool // A keyword was removed.

	// negates is true if the schema has a keyword such as "not", under which a looser subschema
	// can make the whole schema stricter.
	negates bool
}

func (l *loosening) apply(schema any) {
	switch schema := schema.(type) {
	case map[string]any:
		for name, member := range schema {
			if unsupported(name, member) {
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

func unsupported(keyword string, argument any) bool {
	if pattern, ok := argument.(string); ok && keyword == "pattern" {
		_, err := regexp.Compile(pattern)
		return err != nil
	}
	_, isNumber := argument.(float64)
	return isNumber && keyword == "multipleOf"
}
