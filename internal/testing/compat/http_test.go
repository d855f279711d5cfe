package compat

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestCompatHTTP(t *testing.T) {
	spec, err := openapi3.NewLoader().LoadFromFile(root + "/api/server/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var a httpAPI
	for route, item := range spec.Paths.Map() {
		for method, op := range item.Operations() {
			a.addOperation(method+" "+route, op, slices.Concat(item.Parameters, op.Parameters))
		}
	}
	Check(t, root+"/docs/api/http.txt", a, a)
}

type httpAPI []string

func (a *httpAPI) addf(format string, args ...any) { *a = append(*a, fmt.Sprintf(format, args...)) }

func (a *httpAPI) addOperation(route string, op *openapi3.Operation, params openapi3.Parameters) {
	var required []string
	for _, param := range params {
		name := param.Value.In + " " + param.Value.Name
		a.addValue("request", route+" "+name, param.Value.Schema)
		if param.Value.Required {
			required = append(required, name)
		}
	}
	if body := op.RequestBody; body != nil {
		for media, content := range body.Value.Content {
			a.addValue("request", route+" body "+media, content.Schema)
		}
		if body.Value.Required {
			required = append(required, "body")
		}
	}
	a.addRequired(route, required)
	for status, reply := range op.Responses.Map() {
		at := route + " reply " + status
		if len(reply.Value.Content) == 0 {
			a.addf("%s", at)
		}
		for media, content := range reply.Value.Content {
			a.addValue("reply", at+" "+media, content.Schema)
		}
		for name, header := range reply.Value.Headers {
			a.addValue("reply", at+" header "+name, header.Value.Schema)
		}
	}
}

func (a *httpAPI) addRequired(at string, names []string) {
	a.addf("%s requires %s", at, cmp.Or(strings.Join(sorted(names), ", "), "nothing"))
}

// addValue lists the schema of one value in a request or a reply. The fields of a named object are
// listed only once, under its name, however many places use it.
func (a *httpAPI) addValue(side, at string, ref *openapi3.SchemaRef) {
	if ref == nil {
		a.addf("%s", at)
		return
	}
	schema := ref.Value
	if ref.Ref != "" && len(schema.Properties) > 0 {
		a.addf("%s %s", at, path.Base(ref.Ref))
		at = side + " " + path.Base(ref.Ref)
		if slices.Contains(*a, at+" object") {
			return
		}
	}
	kind := cmp.Or(strings.Join(schema.Type.Slice(), " or "), "any")
	if schema.Format != "" {
		kind += " (" + schema.Format + ")"
	}
	a.addf("%s %s", at, kind)
	for _, value := range schema.Enum {
		if value != nil {
			a.addf("%s enum %v", at, value)
		}
	}
	for name, field := range schema.Properties {
		a.addValue(side, at+"."+name, field)
	}
	if side == "reply" {
		for _, name := range schema.Required {
			a.addf("%s.%s is always there", at, name)
		}
	} else if len(schema.Properties) > 0 {
		a.addRequired(at, schema.Required)
	}
	if element := cmp.Or(schema.Items, schema.AdditionalProperties.Schema); element != nil {
		a.addValue(side, at+"[]", element)
	}
	for _, part := range slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf) {
		a.addValue(side, at, part)
	}
}
