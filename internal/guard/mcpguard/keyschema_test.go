package mcpguard

import (
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/internal/guard/jsonobject"
)

func TestAToolsSchemaJudgesArgumentsWithAKeyAsItDidWithout(t *testing.T) {
	const (
		a = `{"properties":{"a":{}},"required":["a"],"additionalProperties":false}`
		b = `{"properties":{"b":{}},"required":["b"],"unevaluatedProperties":false}`
	)
	valid := func(schema, arguments []byte) bool {
		var parsed jsonschema.Schema
		var instance any
		_, _ = json.Unmarshal(schema, &parsed), json.Unmarshal(arguments, &instance)
		resolved, err := parsed.Resolve(nil)
		if err != nil {
			t.Fatalf("%s: %v", schema, err)
		}
		return resolved.Validate(instance) == nil
	}
	for _, schema := range []string{
		`{"oneOf":[` + a + `,` + b + `]}`,
		`{"anyOf":[{"allOf":[` + a + `]},` + b + `]}`,
		`{"not":` + a + `}`,
		`{"if":` + a + `,"then":{"maxProperties":1},"else":` + b + `}`,
		`{"dependentSchemas":{"a":` + a + `}}`,
		`{"$ref":"#/$defs/a","$defs":{"a":` + a + `}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/a","definitions":{"a":` + a + `}}`,
		`{"oneOf":[{"$ref":"#one"},{"$ref":"#/$defs/b/allOf/0"}],"$defs":{"a":{"$anchor":"one","allOf":[` + a + `]},"b":{"allOf":[` + b + `]}}}`,
		`{"$ref":"#/$defs/n","$defs":{"n":{"properties":{"a":{"$ref":"#/$defs/n"}},"minProperties":1,"additionalProperties":false}}}`,
		`{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"a":{"$anchor":"n","type":"number"},"b":{"$ref":"#n"}},"additionalProperties":false}}}`,
		`{"properties":{"a":{"$ref":"#"}},"additionalProperties":false}`,
		`{"propertyNames":{"maxLength":1},"minProperties":1,"maxProperties":1}`,
		`{"oneOf":[{"maxProperties":1},{"minProperties":2,"additionalProperties":{"type":"number"}}]}`,
		`{"patternProperties":{"^[a-z_]+$":{"type":"number"}}}`,
	} {
		described := new(Guard).Describe(ToolOf([]byte(`{"name":"t","inputSchema":` + schema + `}`))).Get("inputSchema")
		for _, arguments := range []string{`{}`, `{"a":1}`, `{"b":1}`, `{"a":1,"b":1}`, `{"cc":1}`, `{"a":{"a":1}}`, `{"a":{"b":1}}`} {
			keyed, _ := jsonobject.Parse([]byte(arguments))
			if want := valid([]byte(schema), []byte(arguments)); valid(described, keyed.With(KeyArgument, "k").JSON()) != want {
				t.Errorf("%s: valid must be %t by %s", arguments, want, described)
			}
		}
	}
}

func TestReferencesInACircleAreFollowedOnlySoFar(t *testing.T) {
	const schema = `{"$ref":"#/$defs/a","$defs":{"a":{"additionalProperties":false,"anyOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"}]}}}`
	if size := len(new(Guard).Describe(ToolOf([]byte(`{"name":"t","inputSchema":` + schema + `}`))).JSON()); size > 1<<20 {
		t.Errorf("it has %d bytes", size)
	}
}
