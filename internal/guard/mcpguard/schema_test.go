package mcpguard

import (
	"runtime"
	"strings"
	"testing"
)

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
		{`{"oneOf":[{"multipleOf":2},{"multipleOf":3}]}`, `4`, false},
		{`{"not":{"pattern":"^(?!a)"}}`, `"a"`, false},
		{`{"properties":{"n":{"type":"number"},"email":{"pattern":"^(?!\\.).+@"}}}`, `{"n":"x"}`, true},
		{`{"pattern":"^a"}`, `"b"`, true},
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
	`{"$ref":"#/$defs/a/$defs/b","$defs":{"b":true,"a":{"$id":"https://schemas.invalid/a","$defs":{"b":{"$ref":"#/$defs/b"}}}}}`,
	`{"$id":"https://schemas.invalid/a","$ref":"#/$defs/b","$defs":{"b":true,"c":{"$id":"#","$defs":{"b":{"$ref":"#/$defs/b"}}}}}`,
	`{"propertyNames":{"$ref":"#/propertyNames"}}`,
	`{"patternProperties":{"a":{"$ref":"#/patternProperties/a"}}}`,
	`{"unevaluatedProperties":{"$ref":"#/unevaluatedProperties"}}`,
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
		`{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"a":{"$id":"#/properties/a","allOf":[{"$ref":"#"}]}}}`,
		`{"examples":[{"$ref":"users","$id":"1"}],"type":"object","properties":{"a":{"$ref":"#"},"b":{"$id":"https://schemas.invalid/b"}}}`,
	} {
		for value, refused := range map[string]bool{`{"a":{"a":{}}}`: false, `{"a":{"a":1}}`: true} {
			if checked, err := validate([]byte(schema), []byte(value)); !checked || (err != nil) != refused {
				t.Errorf("%s against %s: got %t, %v", value, schema, checked, err)
			}
		}
	}
}

func TestNoValueMakesValidationCostly(t *testing.T) {
	const list = `{"type":"array","items":{"$ref":"#"}}`
	for _, c := range []struct {
		schema, open, end string
	}{
		{`{"type":"object","properties":{"not":{"$ref":"#"}}}`, `{"not":`, `}`},
		{`{"type":"array","prefixItems":[{"$ref":"#"}]}`, `[`, `]`},
		{`{"anyOf":[` + list + `,` + list + `]}`, `[`, `]`},
		{`{"anyOf":[` + list + `,` + list + `,{"enum":["` + strings.Repeat("x", 8<<10) + `"]}]}`, `[`, `]`},
	} {
		for depth := 1; depth < 10_000; depth += 1 + depth/2 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			checked, err := validate([]byte(c.schema), []byte(strings.Repeat(c.open, depth)+"1"+strings.Repeat(c.end, depth)))
			runtime.ReadMemStats(&after)
			if took := after.TotalAlloc - before.TotalAlloc; took > 4*maxValidationBytes || checked != (err != nil) || depth < 8 && !checked {
				t.Fatalf("%s at depth %d took %d MiB; checked is %t", c.schema, depth, took>>20, checked)
			}
		}
	}
}

func TestTheLargestPlainArgumentsAreChecked(t *testing.T) {
	const schema = `{"properties":{"text":{"anyOf":[{"type":"string"},{"type":"null"}]},"rows":{"items":{"properties":{"n":{"type":"number"}}}}}}`
	for _, value := range []string{
		`{"text":["` + strings.Repeat("x", DefaultMaxArgumentBytes) + `"]}`,
		`{"rows":[` + strings.Repeat(`{"n":1234567,"name":"abc"},`, DefaultMaxArgumentBytes/27) + `{"n":"1"}]}`,
	} {
		if _, err := validate([]byte(schema), []byte(value)); err == nil {
			t.Errorf("%.20s is not refused", value)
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
