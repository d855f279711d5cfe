package mcpguard

import (
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// validate checks value against schema, and says whether it could. It fetches nothing.
func validate(schema, value []byte) (checked bool, _ error) {
	var parsed jsonschema.Schema
	var instance any
	if json.Unmarshal(schema, &parsed) != nil || json.Unmarshal(value, &instance) != nil {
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
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return false, nil //nolint:nilerr // as above
	}
	return true, resolved.Validate(instance)
}
