package server

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/proto/wire"
)

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct{ line, body, detail string }{
		{"POST /v1/claim", ``, "body: must be a JSON object"},
		{"POST /v1/claim", `key=k`, "body: must be a JSON object"},
		{"POST /v1/claim", `'{key:k}'`, "body: must be a JSON object"},
		{"POST /v1/claim", `[{"key":"k"}]`, "body: must be a JSON object"},
		{"POST /v1/claim", `{"key":"k"`, "body: not valid JSON"},
		{"POST /v1/claim", `{"key":"k",}`, "body: not valid JSON"},
		{"POST /v1/claim", `{"key":"k"} {"key":"l"}`, "body: has more"},
		{"POST /v1/claim", "{\"key\":\"caf\xe9\"}", "body: not valid UTF-8"},
		{"POST /v1/claim", `{"key":"k","stpe":"s"}`, `"stpe": unknown field`},
		{"POST /v1/claim", `{"Key":"k"}`, `"Key": unknown field`},
		{"POST /v1/claim", `{"key":"k","token":null}`, `"token": unknown field`},
		{"POST /v1/claim", `{"key":"k","result_base64":""}`, `"result_base64": unknown field`},
		{"POST /v1/claim", `{"key":"k","step":"s","step":null}`, "step: given twice"},
		{"POST /v1/claim", `{"key":"k","k\u0065y":"l"}`, "key: given twice"},
		{"POST /v1/claim", `{` + strings.Repeat(`"key":"k",`, 99) + `"key":"k"}`, "key: given twice"},
		{"POST /v1/claim", `{"key":"","step":"s"}`, "key: must not be empty"},
		{"POST /v1/claim", `{"key":"k","step":""}`, "step: must not be empty"},
		{"POST /v1/claim", `{"key":"k","namespace":""}`, "namespace: must not be empty"},
		{"POST /v1/claim", `{"key":7}`, "key: must be a string"},
		{"POST /v1/claim", `{"key":"k\n"}`, "key: has the control character"},
		{"POST /v1/claim", `{"key":"\ud83d"}`, "key: not valid Unicode"},
		{"POST /v1/claim", `{"key":"k","lease":30}`, "lease: must be a string with a unit"},
		{"POST /v1/claim", `{"key":"k","lease":"30"}`, "lease: \"30\" has no unit"},
		{"POST /v1/claim", `{"key":"k","lease":"0s"}`, "lease: 0s is out of range"},
		{"POST /v1/claim", `{"key":"k","ttl":"1ns"}`, "ttl: 1ns is out of range"},
		{"POST /v1/claim", `{"key":"k","ttl":"P1D"}`, "ttl: \"P1D\" is not a duration"},
		{"POST /v1/claim", `{"key":"k","takeover":0}`, "takeover: \"0\" is not a token"},
		{"POST /v1/claim?step=s", `{"key":"k"}`, "query:"},
		{"POST /v1/commit", `{"key":"k","token":"1"}`, "token: must be a number"},
		{"POST /v1/commit", `{"key":"k","token":1.8e15}`, "token: \"1.8e15\" is not a token"},
		{"POST /v1/commit", `{"key":"k","token":1,"free_step":"true"}`, "free_step: must be true or false"},
		{"POST /v1/mark", `{"key":"k","result":null,"result_base64":""}`, "give one, not both"},
		{"POST /v1/mark", `{"key":"k","result_base64":"","result":1}`, "give one, not both"},
		{"POST /v1/mark", `{"key":"k","result_base64":"-_"}`, "result_base64: not standard"},
		{"GET /v1/lookup", ``, "key: required"},
		{"GET /v1/lookup?key=", ``, "key: must not be empty"},
		{"GET /v1/lookup?key=a&key=b", ``, "key: given twice"},
		{"GET /v1/lookup?key=a&namspace=b", ``, `"namspace": unknown field`},
		{"GET /v1/lookup?key=100%", ``, "query:"},
		{"GET /v1/hash?index=-1", ``, "index: must be a whole number"},
		{"GET /v1/hash?idx=1", ``, `"idx": unknown field`},
		{"GET /v1/lookup?key=%ff", ``, "key: not valid UTF-8"},
		{"POST /v1/list", `{"limit":0}`, "limit:"},
		{"POST /v1/list", `{"namespace":""}`, "namespace: must not be empty"},
		{"POST /v1/batch", `{}`, "ops: must be an array"},
		{"POST /v1/batch", `{"ops":[{"op":"claim","key":"k"}],"atomic":true}`, `"atomic": unknown field`},
		{"POST /v1/batch", `{"ops":[{"op":"claim","key":"k"},{]}`, "body: not valid JSON"},
	} {
		t.Run(fmt.Sprintf("%s %.50s", c.line, c.body), func(t *testing.T) {
			s.send(c.line, c.body).wantProblem(t, http.StatusBadRequest, "invalid", c.detail)
		})
	}
	s.send("POST /v1/clam", `{"key":"k"}`).wantProblem(t, http.StatusNotFound, "invalid", "/v1/clam")
	s.send("GET /v1/claim?key=k", ``).wantProblem(t, http.StatusMethodNotAllowed, "invalid", "takes POST")
	s.send("POST /v1/mark", `{"key":"k"}`, "Onceward-Timeout", "5").wantProblem(t, http.StatusBadRequest, "invalid", "Onceward-Timeout")
	s.send("POST /v1/mark", `{"key":"k"`+strings.Repeat(" ", api.MaxBatchBytes)+`}`).
		wantProblem(t, http.StatusRequestEntityTooLarge, "too_large", "8388608")
	s.send("POST /v1/batch", `{"ops":[`+strings.Repeat(`{"op":"mark","key":"k"},`, api.MaxBatchOps)+`{}]}`).
		wantProblem(t, http.StatusRequestEntityTooLarge, "too_large", "1000")
	s.wantEmpty()
}

func TestSpellingsOfOneRequestAgree(t *testing.T) {
	s := newSite(t)
	s.send("POST /v1/mark", `{"key":"é/1","ttl":"36h"}`)
	for _, body := range []string{
		"\ufeff{\"key\":\"é/1\"}",
		"\xff\xfe{\x00\"\x00k\x00e\x00y\x00\"\x00:\x00\"\x00\xe9\x00/\x001\x00\"\x00}\x00", // UTF-16
		"\r\n{\r\n\t\"key\" : \"é/1\"\r\n}\r\n",
		`{"key":"\u00e9\/1"}`,
		`{"key":"é/1","namespace":null,"step":null,"fingerprint":"","attempt":"","lease":null,"takeover":null,"ttl":"1d12h"}`,
	} {
		if got := s.send("POST /v1/claim", body); got.field("outcome") != `"replay"` {
			t.Errorf("%q: got %s, want a replay", body, got.body)
		}
	}
}

func TestResultsComeBackAsStored(t *testing.T) {
	asBytes := func(s string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(s)) + `"` }
	deep := strings.Repeat("[", 9999) + strings.Repeat("]", 9999)
	s := newSite(t)
	for i, c := range []struct{ sent, field, want string }{
		{`"result": { "b" : [ 1.0, 9007199254740993, 1E400 ], "a" : " x " }`, "result", `{"b":[1.0,9007199254740993,1E400],"a":" x "}`},
		{`"result": {"a":1,"a":2}`, "result", `{"a":1,"a":2}`},
		{"\"result\": \"<&>\u2028\\u0041\\/\\ud800\"", "result", "\"<&>\u2028\\u0041\\/\\ud800\""},
		{`"result": null`, "result", `null`},
		{`"note": "no result"`, "result_base64", `""`},
		{`"result_base64": null`, "result_base64", `""`},
		{`"result_base64": ` + asBytes(`{"a":1}`), "result", `{"a":1}`},
		{`"result_base64": ` + asBytes(`{"a": 1}`), "result_base64", asBytes(`{"a": 1}`)},
		{`"result_base64": ` + asBytes("\"\xff\""), "result_base64", asBytes("\"\xff\"")},
		{`"result": ` + deep, "result_base64", asBytes(deep)},
	} {
		s.send("POST /v1/mark", fmt.Sprintf(`{"key":"k%d",%s}`, i, c.sent))
		got := s.send(fmt.Sprintf("GET /v1/lookup?key=k%d", i), "")
		if got.field("record", c.field) != c.want || got.field("record", "result")+got.field("record", "result_base64") != c.want {
			t.Errorf("%.80s: got %.300s, want only %s: %.80s", c.sent, got.body, c.field, c.want)
		}
	}
}

func TestABadOperationOfAJSONBatchFailsInItsPlace(t *testing.T) {
	got := newSite(t).send("POST /v1/batch", `{"ops":[
		7, {"key":"k","op":"claim"}, {"key":"k"}, {"op":"list"}, {"op":"claim","op":"mark","key":"l"},
		{"op":"claim","kye":"k"}, {"op":"lookup","key":"k","wait":"1s"}, {"op":"claim","key":"k"}]}`)
	var results []struct {
		Outcome string
		Error   struct{ Detail string }
	}
	if err := json.Unmarshal([]byte(got.field("results")), &results); err != nil {
		t.Fatal(err, got.body)
	}
	want := []string{"op: must be", "claimed", "op: required", `op: "list"`, "op: given twice", `"kye"`, "wait:", "in_progress"}
	if len(results) != len(want) {
		t.Fatalf("got %s", got.body)
	}
	for i, r := range results {
		if !strings.HasPrefix(r.Outcome+r.Error.Detail, want[i]) {
			t.Errorf("op %d: got %+v, want %s", i, r, want[i])
		}
	}
}

func TestProtobufIsReadAsStrictly(t *testing.T) {
	text := func(number protowire.Number, value string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
	}
	number := func(number protowire.Number, value uint64) string {
		return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value))
	}
	claim := number(1, uint64(wire.Op_CLAIM))
	s := newSite(t)
	for op, detail := range map[string]string{
		claim + text(3, "k") + text(99, "guard"):            "field 99: unknown field",
		claim + text(3, "k") + number(6, 1):                 "token: unknown field for claim",
		claim + text(3, "k") + text(3, "l"):                 "key: given twice",
		claim + text(3, "") + text(4, "s"):                  "key: must not be empty",
		claim + text(3, "k\xff"):                            "key: not valid UTF-8",
		claim + text(3, "k") + text(11, api.Empty):          "note: not valid UTF-8",
		claim + text(3, "k") + number(10, 1<<61+3600000000): "ttl:", // wraps to an hour, in nanoseconds
		number(1, 77) + text(3, "k"):                        "op: kind 77",
		claim + "\x1a\x7f":                                  "op: not a protobuf operation",
	} {
		got := s.send("POST /v1/batch", text(1, op), "Content-Type", wire.ContentType)
		results, err := wire.DecodeResults([]byte(got.body), make([]api.Op, 1))
		if err != nil || results[0].Err == nil || results[0].Err.Code != api.Invalid || !strings.HasPrefix(results[0].Err.Detail, detail) {
			t.Errorf("%q: got %q, want invalid: %s", op, got.body, detail)
		}
	}
	s.send("POST /v1/batch", text(1, claim+text(3, "k"))+number(3, 1), "Content-Type", wire.ContentType).
		wantProblem(t, http.StatusBadRequest, "invalid", "field 3: unknown")
	s.wantEmpty()
}

func TestOneAttemptIsGrantedOnceInABatch(t *testing.T) {
	s := newSite(t)
	got := s.send("POST /v1/batch", `{"ops":[
		{"op":"claim","key":"k","attempt":"a"},
		{"op":"claim","key":"k","attempt":"a","namespace":"default"}]}`)
	if strings.Count(got.body, `"claimed"`) != 1 || !strings.Contains(got.body, `"in_progress"`) {
		t.Errorf("in JSON: got %s, want a grant and a refusal", got.body)
	}

	mark := api.Mark{Namespace: "default", Key: "m", Attempt: "a"}
	got = s.send("POST /v1/batch", string(wire.EncodeBatch([]api.Op{mark, mark})), "Content-Type", wire.ContentType)
	results, err := wire.DecodeResults([]byte(got.body), make([]api.Op, 2))
	if err != nil || results[0].Outcome != api.Claimed || results[1].Outcome != api.Replay {
		t.Errorf("in protobuf: got %+v, %v; want a grant and a refusal", results, err)
	}
}

func TestAnAccessTokenInTheWrongFormIsNamedAndNotRepeated(t *testing.T) {
	const token = "owa_ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	newSite(t).send("GET /v1/"+token, "").wantProblem(t, http.StatusNotFound, "invalid", `"/v1/owa_[hidden]" is not in the API`)

	s := newSiteWith(t, Options{Authenticate: func(string) (access.Grant, bool) { return access.Grant{}, false }})
	s.send("GET /v1/status", "", "Authorization", `Bearer "`+token+`"`).wantProblem(t, http.StatusUnauthorized, "unauthorized", "quotes")
}
