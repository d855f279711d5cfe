package mcpguard

import "testing"

func TestASchemaRefusesOnlyWhatItSurelyForbids(t *testing.T) {
	const price = `"type":"object","properties":{"price":{"anyOf":[{"type":"number","multipleOf":0.01}]}}}`
	for _, c := range []struct {
		schema, value string
		refused       bool
	}{
		{`{` + price, `{"price":19.99}`, false},
		{`{` + price, `{"price":"19.99"}`, true},
		{`{"$schema":"http://json-schema.org/draft-07/schema#",` + price, `{"price":"19.99"}`, true},
		{`{"$schema":"http://json-schema.org/draft-04/schema#",` + price, `{"price":"19.99"}`, false},
		{`{"$ref":"https://schemas.invalid/price"}`, `{}`, false},
		{``, `{}`, false},
	} {
		if _, err := validate([]byte(c.schema), []byte(c.value)); (err != nil) != c.refused {
			t.Errorf("%s against %s: %v", c.value, c.schema, err)
		}
	}
}

// endless are schemas that would overflow the library's stack, or panic it, on `{"a":1}`.
var endless = []string{
	`{"$ref":"#"}`,
	`{"$REF":"#"}`,
	`{"$dynamicRef":"#"}`,
	`{"$ref":"#/not"}`,
	`{"not":{"$ref":"#"}}`,
	`{"if":true,"then":{"$ref":"#"}}`,
	`{"anyOf":[true,{"oneOf":[{"allOf":[{"$ref":"#"}]}]}]}`,
	`{"dependentSchemas":{"a":{"$ref":"#"}}}`,
	`{"$schema":"http://json-schema.org/draft-07/schema#","dependencies":{"a":{"$ref":"#"}}}`,
	`{"properties":{"a":{"$ref":"#/$defs/b%20~1"}},"$defs":{"b /":{"$ref":"#/properties/a"}}}`,
	`{"$anchor":"top","$ref":"#top"}`,
	`{"$id":"https://schemas.invalid/a","$ref":"a"}`,
	`{"properties":{"a":{"$id":"https://schemas.invalid/a","$ref":"#"}}}`,
}

func TestASchemaThatLeadsBackToItselfIsNotUsed(t *testing.T) {
	for _, schema := range endless {
		if checked, err := validate([]byte(schema), []byte(`{"a":1}`)); checked || err != nil {
			t.Errorf("%s: got %t, %v", schema, checked, err)
		}
	}
}

func TestASchemaThatRecursesWithTheValueIsUsed(t *testing.T) {
	for _, schema := range []string{
		`{"type":"object","properties":{"a":{"$ref":"#"}}}`,
		`{"$id":"https://schemas.invalid/a","type":"object","additionalProperties":{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}}`,
		`{"$ref":"#/$defs/b%20~1","$defs":{"b /":{"type":"object","properties":{"a":{"$ref":"#/$defs/b%20~1"},"$ref":{},"not":{}}}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","dependencies":{"b":["c"]},"type":"object","properties":{"a":{"$ref":"#"}}}`,
	} {
		for value, refused := range map[string]bool{`{"a":{"a":{}}}`: false, `{"a":{"a":1}}`: true} {
			if checked, err := validate([]byte(schema), []byte(value)); !checked || (err != nil) != refused {
				t.Errorf("%s against %s: got %t, %v", value, schema, checked, err)
			}
		}
	}
}

func FuzzASchemaGivesAVerdictOrIsNotUsed(f *testing.F) {
	for _, schema := range endless {
		f.Add([]byte(schema), []byte(`{"a":1}`))
	}
	f.Add([]byte(`{"type":"object","properties":{"a":{"items":{"$ref":"#"},"uniqueItems":true}}}`), []byte(`{"a":[{},1]}`))
	f.Fuzz(func(t *testing.T, schema, value []byte) {
		if checked, err := validate(schema, value); !checked && err != nil {
			t.Fatalf("it is refused unchecked: %v", err)
		}
	})
}
