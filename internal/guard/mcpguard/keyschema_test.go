package mcpguard

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/internal/base/jsonobject"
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
			if want := valid([]byte(schema), []byte(arguments)); valid(described, keyed.With(keyArgument, "k").JSON()) != want {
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

func TestAHostileSchemaIsDescribedQuickly(t *testing.T) {
	const closed = `{"additionalProperties":false,"$ref":"#/$defs/a"}`
	defining := func(a string) string { return `{"$ref":"#/$defs/a","$defs":{"a":` + a + `}}` }
	for about, schema := range map[string]string{
		"a deep circle":  defining(nested(`{"allOf":[`, closed, `]}`, 30)),
		"a large circle": defining(`{"title":"` + strings.Repeat("x", 1<<20) + `","anyOf":[` + closed + `,` + closed + `]}`),
		"many references among many definitions": `{"anyOf":[` + strings.Repeat(`{"$ref":"#/$defs/a"},`, 256) + `true],"$defs":{"a":{},` +
			strings.Repeat(`"b":{},`, 4000) + strings.Repeat(`"c":{},`, 4000) + `"d":{}}}`,
		"deep branches":              nested(`{"not":`, closed, `}`, 9000),
		"a reference to a deep part": defining(`{"default":` + nested(`[`, `1`, `]`, 9995) + `,"allOf":[` + closed + `]}`),
		"many branches":              `{"anyOf":[` + strings.Repeat(`{"additionalProperties":false},`, 20_000) + `true]}`,
		"as deep as JSON may be":     `{"propertyNames":` + nested(`{"not":`, `true`, `}`, 9998) + `}`,
	} {
		t.Run(about, func(t *testing.T) {
			start := time.Now()
			described := new(Guard).Describe(ToolOf([]byte(`{"name":"t","inputSchema":` + schema + `}`)))
			hasKey := described.Object("inputSchema").Object("properties").Has(keyArgument)
			if took, size := time.Since(start), len(described.JSON()); !hasKey || took > 30*time.Second || size > 32<<20 {
				t.Errorf("it took %v and has %d bytes; it has the key: %t", took, size, hasKey)
			}
		})
	}
}
