package httpapi

import (
	"bytes"
	"encoding/json"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/wire"
)

// refused reports whether there is an error, which must not echo much of the input.
func refused(t *testing.T, err *api.Error) bool {
	t.Helper()
	if err != nil && (err.Code != api.Invalid || err.Applied != api.AppliedNo || len(err.Detail) > 1<<10) {
		t.Fatalf("refused with %+v", *err)
	}
	return err != nil
}

func FuzzDecodeOp(f *testing.F) {
	f.Add(uint8(0), []byte(`{"namespace":"n","key":"\u00e9","lease":"30s","ttl":"7d","takeover":7,"note":""}`))
	f.Add(uint8(1), []byte("\ufeff"+`{"key":"k","token":7,"free_step":true,"result":{"a": 1.50,"a":"\ud83d"}}`))
	f.Add(uint8(7), []byte(`{"key":"k","step":null,"result_base64":"/w=="}`))
	f.Add(uint8(2), []byte(`{"key":"k","key":"j"} {}`))
	f.Fuzz(func(t *testing.T, n uint8, body []byte) {
		kind := wire.Kinds()[int(n)%len(wire.Kinds())]
		op, invalid := DecodeOp(kind, body)
		if refused(t, invalid) {
			return
		}
		var want struct {
			Namespace, Key, Step, Attempt string
			Token, Takeover               uint64
			Result                        json.RawMessage
			ResultBase64                  []byte `json:"result_base64"`
		}
		if err := json.Unmarshal(textfile.Decode(body), &want); err != nil {
			t.Fatalf("got %+v, and encoding/json says %v", op, err)
		}
		result := bytes.NewBuffer(want.ResultBase64)
		_ = json.Compact(result, want.Result) // fails only if there is none
		var batch wire.Batch
		if err := batch.UnmarshalVT(wire.EncodeBatch([]api.Op{op})); err != nil {
			t.Fatal(err)
		}
		if got := batch.Ops[0]; got.Op != kind || got.Namespace != want.Namespace || got.Key != want.Key || got.Step != want.Step ||
			got.Attempt != want.Attempt || got.Token != want.Token || got.Takeover != want.Takeover || !bytes.Equal(got.Result, result.Bytes()) {
			t.Fatalf("got %+v, want %+v", op, want)
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte(`{"ops":[{"op":"claim","key":"k"}, {"key":"k","token":7,"op":"commit","result":[1]}]}`))
	f.Add([]byte(`{"ops":[7,{},{"op":"seal","op":"seal"},{"op":"lookup","step":"s"}]}`))
	f.Add([]byte(`{"ops":[],"ops":null}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		requests, err := DecodeBatch(body)
		if err != nil {
			return
		}
		var want struct{ Ops []json.RawMessage }
		if err := json.Unmarshal(textfile.Decode(body), &want); err != nil || len(requests) != len(want.Ops) || len(requests) > api.MaxBatchOps {
			t.Fatalf("got %d operations, and encoding/json %d, %v", len(requests), len(want.Ops), err)
		}
		for i, request := range requests {
			if refused(t, request.Err) {
				continue
			}
			var fields map[string]json.RawMessage
			_ = json.Unmarshal(want.Ops[i], &fields) // if it fails, the fields are missed below
			delete(fields, "op")
			if alone, invalid := DecodeOp(wire.Flatten(request.Op).Kind, Marshal(fields)); !reflect.DeepEqual(request.Op, alone) {
				t.Fatalf("%s is %+v, and on its own %+v, %v", want.Ops[i], request.Op, alone, invalid)
			}
		}
	})
}

func FuzzDecodeList(f *testing.F) {
	f.Add([]byte(`{"namespace":"n","state":"in_doubt","prefix":"\u00e9","older_than":"1.5d","cursor":"YQ","limit":7}`))
	f.Add([]byte(`{"all_namespaces":true,"limit":null}`))
	f.Add([]byte(" "))
	f.Fuzz(func(t *testing.T, body []byte) {
		list, invalid := DecodeList(body)
		if refused(t, invalid) {
			return
		}
		if len(bytes.TrimSpace(body)) > 0 && !json.Valid(textfile.Decode(body)) {
			t.Fatalf("got %+v from what is not JSON", list)
		}
		if again, invalid := DecodeList(EncodeList(list)); again != list || invalid != nil {
			t.Fatalf("%+v came back as %+v, %v", list, again, invalid)
		}
	})
}

func FuzzDecodeLookupQuery(f *testing.F) {
	for _, query := range []string{"namespace=n&key=a%2Fb+c&wait=1.5s", "step=s", "key=a&key=b", "key=%ff", "key=a;b"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		op, invalid := DecodeLookupQuery(query)
		if refused(t, invalid) {
			return
		}
		lookup := op.(api.Lookup)
		if values, err := url.ParseQuery(query); err != nil || len(values["key"]) > 1 || lookup.Key != values.Get("key") {
			t.Fatalf("got %+v from %v, %v", lookup, values, err)
		}
		if lookup.Namespace == "" {
			lookup.Namespace = api.DefaultNamespace
		}
		if posted, invalid := DecodeOp(wire.Op_LOOKUP, EncodeLookup(lookup)); posted != lookup {
			t.Fatalf("%+v is posted as %+v, %v", lookup, posted, invalid)
		}
	})
}

func FuzzDecodeHashQuery(f *testing.F) {
	for _, query := range []string{"", "index=007", "index=18446744073709551616", "index=-1", "index=1&index=2"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		index, invalid := DecodeHashQuery(query)
		if refused(t, invalid) {
			return
		}
		values, err := url.ParseQuery(query)
		if given := strings.Join(values["index"], ","); err != nil || strings.TrimLeft(given, "0") != strings.TrimLeft(strconv.FormatUint(index, 10), "0") {
			t.Fatalf("got %d from %v, %v", index, values, err)
		}
		_, query, _ = strings.Cut(HashPath(index), "?")
		if again, invalid := DecodeHashQuery(query); again != index || invalid != nil {
			t.Fatalf("%d came back as %d, %v", index, again, invalid)
		}
	})
}

func FuzzCompact(f *testing.F) {
	for _, value := range []string{` { "a" : [ 1.50, -0, "\u0041 <\ud83d" ], "a": null } `, "\"\xff\"", "\"\u2028\"", `[ "\\", "\" " ]`, `1 2`, ``} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var want bytes.Buffer
		valid := json.Compact(&want, value) == nil && utf8.Valid(value)
		if got, ok := Compact(value); ok != valid || ok && !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("got %q, %t; want %q, %t", got, ok, &want, valid)
		}
		var reply Answer
		sent := Marshal(AnswerOf(api.Answer{Outcome: api.Replay, Record: api.Record{State: api.StateCommitted, Result: value}}))
		if err := json.Unmarshal(sent, &reply); err != nil || !bytes.Equal(reply.API().Record.Result, value) {
			t.Fatalf("as a result, it is sent as %s: %v", sent, err)
		}
	})
}
