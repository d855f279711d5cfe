package httpapi

import (
	"bytes"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// DecodeOp reads the body of POST /v1/<kind>.
func DecodeOp(kind wire.Op_Kind, body []byte) (api.Op, *api.Error) {
	members, err := bodyMembers(body)
	if err != nil {
		return nil, err
	}
	return decodeOp(kind, members)
}

func decodeOp(kind wire.Op_Kind, members []member) (api.Op, *api.Error) {
	var also []string
	if slices.Contains(kind.Fields(), "result") {
		also = []string{"result_base64"}
	}
	if err := checkNames(members, kind.Name(), kind.Fields(), also...); err != nil {
		return nil, err
	}
	op := wire.Op{Op: kind}
	for _, m := range members {
		if err := setMember(&op, m); err != nil {
			return nil, err
		}
	}
	return op.API(), nil
}

func setMember(op *wire.Op, m member) *api.Error {
	if m.Name == "result" {
		result, _ := Compact(m.Value) // The decoder has already found it valid.
		return setResult(op, result)
	}
	if isNull(m) {
		return nil
	}
	text, invalid := textOf(m)
	if invalid != nil {
		return invalid
	}
	if m.Name != "result_base64" {
		return op.SetField(m.Name, text)
	}
	result, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return fault.Invalid("result_base64: not standard, padded base64: %w", err)
	}
	return setResult(op, result)
}

func setResult(op *wire.Op, result []byte) *api.Error {
	if op.Result != nil {
		return fault.Invalid("result and result_base64: give one, not both")
	}
	op.Result = result
	return nil
}

// DecodeNothing reads the body of a request that has no fields. It may be empty.
func DecodeNothing(request string, body []byte) *api.Error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	return eachField(body, request, nil, nil)
}

// DecodeLookupQuery reads the query of GET /v1/lookup.
func DecodeLookupQuery(query string) (api.Op, *api.Error) {
	op := wire.Op{Op: wire.Op_LOOKUP}
	values, err := decodeQuery(query, op.Op.Name(), op.Op.Fields())
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := op.SetField(name, values.Get(name)); err != nil {
			return nil, err
		}
	}
	return op.API(), nil
}

// decodeQuery reads a query that may have each of fields once.
func decodeQuery(query, request string, fields []string) (url.Values, *api.Error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, fault.Invalid("query: %.200s; percent-encode each value", err)
	}
	var members []member
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for range values[name] {
			members = append(members, member{Name: name})
		}
	}
	return values, checkNames(members, request, fields)
}

// DecodeBatch reads the body of POST /v1/batch. A bad operation becomes a request with an error,
// and the others are kept. An error from DecodeBatch itself means that the whole body is
// unreadable.
func DecodeBatch(body []byte) ([]wire.Request, error) {
	members, invalid := bodyMembers(body)
	if invalid == nil {
		invalid = checkNames(members, "batch", []string{"ops"})
	}
	if invalid != nil {
		return nil, invalid
	}
	if len(members) == 0 || members[0].Value.Kind() != '[' {
		return nil, fault.Invalid(`ops: must be an array of operations, such as [{"op":"claim","key":"pay-7"}]`)
	}
	var requests []wire.Request
	dec := jsontext.NewDecoder(bytes.NewBuffer(members[0].Value), jsonobject.Lenient)
	_, _ = dec.ReadToken() // The array has already been read once, without error.
	for dec.PeekKind() != ']' {
		if len(requests) == api.MaxBatchOps {
			return nil, wire.TooManyOps()
		}
		element, _ := dec.ReadValue()
		op, invalid := decodeBatchOp(element)
		requests = append(requests, wire.Request{Op: op, Err: invalid})
	}
	return requests, nil
}

func decodeBatchOp(element []byte) (api.Op, *api.Error) {
	members, err := objectMembers("op", element)
	if err != nil {
		return nil, err
	}
	isOp := func(m member) bool { return m.Name == "op" }
	i := slices.IndexFunc(members, isOp)
	if i < 0 {
		return nil, fault.Invalid("op: required; one of %s", wire.KindNames())
	}
	name, err := textOf(members[i])
	if err != nil {
		return nil, err
	}
	kind, ok := wire.KindNamed(name)
	if !ok {
		return nil, fault.Invalid("op: %.40q is not one of %s", name, wire.KindNames())
	}
	members = slices.Delete(members, i, i+1)
	if slices.ContainsFunc(members, isOp) {
		return nil, fault.Invalid("op: given twice")
	}
	return decodeOp(kind, members)
}

// EncodeLookup returns the body of POST /v1/lookup, for a prepared lookup.
func EncodeLookup(lookup api.Lookup) []byte {
	return Marshal(struct {
		Namespace string       `json:"namespace"`
		Key       string       `json:"key,omitempty"`
		Step      string       `json:"step,omitempty"`
		Wait      jsonDuration `json:"wait,omitempty"`
	}{lookup.Namespace, lookup.Key, lookup.Step, jsonDuration(lookup.Wait)})
}
