package mcpguard

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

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

func TestARecursiveSchemaIsNotUsed(t *testing.T) {
	for _, schema := range []string{
		`{"type":"object","properties":{"a":{"$ref":"#"}}}`,
		`{"$id":"https://schemas.invalid/a","type":"object","additionalProperties":{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}}`,
		`{"$ref":"#/$defs/b","$defs":{"b":{"type":"object","properties":{"a":{"$ref":"#/$defs/b"}}}}}`,
	} {
		if checked, err := validate([]byte(schema), []byte(`{"a":{"a":1}}`)); checked || err != nil {
			t.Errorf("%s: got %t, %v", schema, checked, err)
		}
	}
}

func TestASchemaWhoseReferencesEndIsUsed(t *testing.T) {
	const defs = `"$defs":{"b /":{"type":"object"}}`
	for _, schema := range []string{
		`{"properties":{"a":{"$ref":"#/$defs/b%20~1"},"$ref":{},"not":{}},` + defs + `}`,
		`{"$id":"https://schemas.invalid/a","additionalProperties":{"anyOf":[{"$ref":"#/$defs/b%20~1"},{"$ref":"#/additionalProperties/anyOf/0"}]},` + defs + `}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","dependencies":{"b":["c"]},"properties":{"a":{"$id":"#/properties/a","allOf":[{"$ref":"#/definitions/b"}]}},"definitions":{"b":{"type":"object"}}}`,
		`{"properties":{"a":{"$ref":"#/$defs/b%20~1"},"b":{"$id":"https://schemas.invalid/b"}},` + defs + `}`,
	} {
		// In a value, $ref is only a name.
		for value, refused := range map[string]bool{`{"a":{"$ref":"#"}}`: false, `{"a":1}`: true} {
			if checked, err := validate([]byte(schema), []byte(value)); !checked || (err != nil) != refused {
				t.Errorf("%s against %s: got %t, %v", value, schema, checked, err)
			}
		}
	}
}

// nested returns inner within n pairs of open and end.
func nested(open, inner, end string, n int) string {
	return strings.Repeat(open, n) + inner + strings.Repeat(end, n)
}

// chained returns a schema of n definitions. Each is link, with NEXT as a reference to the next.
func chained(link, last string, n int) string {
	var defs strings.Builder
	for i := range n {
		fmt.Fprintf(&defs, `"%d":%s,`, i, strings.ReplaceAll(link, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/%d"}`, i+1)))
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s"%d":%s}}`, &defs, n, last)
}

// Each case grows with n. It must be checked while it is small, left unchecked once it is large,
// and cheap at every size.
func TestAHostileSchemaOrValueReturnsQuickly(t *testing.T) {
	const null = `{"type":"null"}`
	long := `"` + strings.Repeat("x", 64<<10) + `"`
	list := func(element string, n int) string { return "[" + strings.Repeat(element+",", n) + element + "]" }
	for name, grow := range map[string]func(n int) (schema, value string){
		"references that double":  func(n int) (string, string) { return chained(`{"anyOf":[NEXT,NEXT]}`, null, n), `1` },
		"doubling on a long text": func(n int) (string, string) { return chained(`{"anyOf":[NEXT,NEXT]}`, null, n), long },
		"a chain of references":   func(n int) (string, string) { return chained(`NEXT`, `{"anyOf":`+list(null, 3)+`}`, n), long },
		"a deep schema":           func(n int) (string, string) { return nested(`{"anyOf":[`, null, `]}`, n), long },
		"a deep value":            func(n int) (string, string) { return null, nested(`[`, `1`, `]`, n) },
		"a wide union":            func(n int) (string, string) { return `{"anyOf":` + list(null, n) + `}`, long },
		"a union in an argument": func(n int) (string, string) {
			return `{"properties":{"a":{"anyOf":` + list(null, n) + `}}}`, `{"a":` + long + `}`
		},
		"a long description in a const": func(n int) (string, string) {
			return `{"contains":{"const":{"description":"` + strings.Repeat("d", 8*n) + `"}}}`, list(`1`, n)
		},
		"a long enum on a list": func(n int) (string, string) { return `{"contains":{"enum":` + list(`"a"`, n) + `}}`, list(`"b"`, n) },
	} {
		for n := 1; n < 20_000; n += 1 + n/2 {
			schema, value := grow(n)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			start := time.Now()
			checked, err := validate([]byte(schema), []byte(value))
			took := time.Since(start)
			runtime.ReadMemStats(&after)
			allocated := after.TotalAlloc - before.TotalAlloc
			if allocated > 256<<20 || took > 30*time.Second || checked != (err != nil) || n < 3 && !checked || n > 2000 && checked {
				t.Fatalf("%s, at %d: took %v and %d MiB; checked is %t", name, n, took, allocated>>20, checked)
			}
		}
	}
}

// These schemas are short, but the library expands a part of each many times over.
func TestASchemaThatTheLibraryWouldExpandIsNotUsed(t *testing.T) {
	name, letters := strings.Repeat("n", 64<<10), strings.Repeat("a", 64<<10)
	repeats := strings.Repeat(`[ab]{1000}`, 4) + "c"
	for about, c := range map[string]struct{ schema, value string }{
		"a long name above many subschemas": {`{"properties":{"` + name + `":{"anyOf":[` + strings.Repeat(`true,`, 2000) + `true]}}}`, `1`},
		"a long $id above many others":      {`{"not":{"$id":"https://schemas.invalid/` + name + `/","anyOf":[` + strings.Repeat(`{"$id":"a"},`, 2000) + `true]}}`, `1`},
		"a pattern with counted repeats":    {`{"pattern":"` + repeats + `"}`, `"` + letters + `"`},
		"such a pattern for names":          {`{"patternProperties":{"` + repeats + `":true}}`, `{"` + letters + `":1}`},
		"many such patterns":                {`{"anyOf":[` + strings.Repeat(`{"pattern":"`+repeats+`"},`, 500) + `true]}`, `1`},
	} {
		start := time.Now()
		if checked, _ := validate([]byte(c.schema), []byte(c.value)); checked {
			t.Errorf("%s is checked, in %v", about, time.Since(start))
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

func TestALongTextIsCheckedHoweverManyOtherArgumentsTheToolHas(t *testing.T) {
	property := `{"anyOf":[{"type":"string"},{"type":"null"}],"description":"` + strings.Repeat("d", 160) + `"}`
	var others strings.Builder
	for i := range 100 {
		fmt.Fprintf(&others, `"p%d":%s,`, i, property)
	}
	schema := `{"type":"object","additionalProperties":false,"required":["path"],"properties":{` + others.String() + `"text":` + property + `}}`
	if _, err := validate([]byte(schema), []byte(`{"text":"`+strings.Repeat("x", DefaultMaxArgumentBytes)+`"}`)); err == nil {
		t.Error("the missing argument is not noticed")
	}
}

func TestOnlyTheArgumentsThatACallGivesCountAgainstTheLimits(t *testing.T) {
	field := `{"type":"string","description":"` + strings.Repeat("d", 80) + `"}`
	row := `{"properties":{"a":F,"b":F,"c":F,"d":F,"e":F,"f":F,"g":F,"h":F}}`
	schema := `{"properties":{"order":{"type":"number"},"tree":{"$ref":"#/$defs/tree"},"rows":{"items":` + strings.ReplaceAll(row, "F", field) + `}},` +
		`"$defs":{"tree":{"items":{"$ref":"#/$defs/tree"}}}}`
	rows := strings.Repeat(strings.ReplaceAll(`{"a":F,"b":F,"c":F,"d":F,"e":F,"f":F,"g":F,"h":F},`, "F", `"sixteen letters."`), 3000)
	for _, value := range []string{`{"order":"bad"}`, `{"rows":[` + rows + `{"a":1}]}`} {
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
