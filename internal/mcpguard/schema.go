package mcpguard

import (
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/internal/jsonobject"
)

// validate checks value against schema, and says whether it could. It fetches nothing.
func validate(schema, value []byte) (checked bool, _ error) {
	var parsed jsonschema.Schema
	var untyped, instance any
	if json.Unmarshal(schema, &untyped) != nil || json.Unmarshal(value, &instance) != nil ||
		json.Unmarshal(jsonobject.Value(withoutMultiples(untyped)), &parsed) != nil {
		return false, nil //nolint:nilerr // the fault is not known to be the value's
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

// withoutMultiples takes out multipleOf, which the library checks in binary floating
// point. By that, 19.99 is no multiple of 0.01.
func withoutMultiples(schema any) any {
	switch schema := schema.(type) {
	case map[string]any:
		if _, isKeyword := schema["multipleOf"].(float64); isKeyword {
			delete(schema, "multipleOf")
		}
		for _, member := range schema {
			withoutMultiples(member)
		}
	case []any:
		for _, element := range schema {
			withoutMultiples(element)
		}
	}
	return schema
}
