package fingerprint

import (
	"bytes"
	"mime/multipart"
	"strings"
	"testing"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

// Each row is the spellings of one request. No two rows are the same request.
var requests = map[string][][]string{
	jsonType: {
		{`{"a":1,"b":2}`, `{"b":2,"a":1.0}`, " {\n\t\"a\" : 10e-1, \"\\u0062\": 0.2E+1 }\r\n"},
		{`[1,2]`}, {`[2,1]`}, {`[[1],2]`}, {`[[1,2]]`}, {`[12]`},
		{`{"a":null}`}, {`{}`}, {`[]`}, {`null`}, {`"null"`}, {`true`}, {`false`}, {``},
		{`{"amount":9007199254740992}`}, {`{"amount":9007199254740993}`},
		{`0.1`, `1e-1`, `0.10`}, {`0.10000000000000000001`}, {`-0.1`},
		{`0`, `-0`, `0.0e7`}, {`100`, `1e2`, `100.00`}, {`10`}, {`"100"`},
		{`1e400`}, {`1e401`}, {`1e99999999999`}, {`2e99999999999`},
		{`"é"`, `"\u00e9"`, `"\u00E9"`}, {`"e\u0301"`}, {`"😀"`, `"\ud83d\ude00"`}, {`"\ud83d"`}, {`"\ud83e"`},
		{`{"a":{"x":1,"y":[{"p":1,"q":2}]}}`, `{"a":{"y":[{"q":2,"p":1}],"x":1}}`},
		{`{"a":"b","c":"d"}`}, {`{"a":"d","c":"b"}`}, {`{"ab":"c"}`}, {`{"a":"bc"}`},
		{`{"a":1,"a":2}`}, {`{"a":2,"a":1}`}, {`{"a":2}`},
		{`{"a":1} {"a":3}`}, {`{"a":1} {"a":4}`}, {`{"a":1}`}, {`{"a":1`}, {`[1,`},
	},
	formType: {
		{`a=1&b=x+y`, `b=x%20y&a=1`, `&%61=1&&b=x+y&`},
		{`a=1&a=2`}, {`a=2&a=1`}, {`a=1`}, {`a=1.0`}, {`a=`, `a`},
		{`a=1%26b%3D2`}, {`a=1&b=2`}, {`a=%zz`}, {`a=%zy`},
		{`m[x]=1&m[y]=2`, `m%5By%5D=2&m%5Bx%5D=1`},
		{`i[][id]=1&i[][n]=5&i[][id]=2`}, {`i[][id]=1&i[][id]=2&i[][n]=5`},
		{`{"by":"curl","n":1}`, `{ "n": 1, "by": "curl" }`},
	},
	"application/octet-stream": {{`{"a":1}`}, {`{"a": 1}`}},
}

func TestSpellingsOfARequestAgreeAndRequestsDiffer(t *testing.T) {
	for contentType, rows := range requests {
		seen := map[Digest]string{}
		for _, spellings := range rows {
			digest := Body(contentType, []byte(spellings[0]))
			if other, ok := seen[digest]; ok {
				t.Errorf("%s and %s agree", other, spellings[0])
			}
			seen[digest] = spellings[0]
			for _, spelling := range spellings[1:] {
				if Body(contentType, []byte(spelling)) != digest {
					t.Errorf("%s and %s differ", spellings[0], spelling)
				}
			}
		}
	}
}

func TestJSONIsKnownUnderAnyOfItsTypes(t *testing.T) {
	want := JSON([]byte(`{"a":1,"b":2}`))
	for _, contentType := range []string{"", "Application/JSON; charset=UTF-8", "application/json;", "application/merge-patch+json", "text/plain;charset=UTF-8"} {
		if Body(contentType, []byte(`{"b":2, "a":1}`)) != want {
			t.Errorf("not under %q", contentType)
		}
	}
}

func upload(t *testing.T, boundary string, fields ...string) (string, []byte) {
	t.Helper()
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	err := w.SetBoundary(boundary)
	for i := 0; i < len(fields) && err == nil; i += 2 {
		err = w.WriteField(fields[i], fields[i+1])
	}
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return w.FormDataContentType(), body.Bytes()
}

func TestAMultipartFormIsItsFields(t *testing.T) {
	want := Body(upload(t, "first", "a", "1", "b", "2"))
	if Body(upload(t, "second", "b", "2", "a", "1")) != want {
		t.Error("the boundary or the order counts")
	}
	if Body(upload(t, "first", "a", "1", "b", "3")) == want {
		t.Error("a value does not count")
	}
	_, one := upload(t, "first", "a", "1")
	wrongType, _ := upload(t, "second")
	_, two := upload(t, "first", "a", "2")
	if Body(wrongType, one) == Body(wrongType, two) {
		t.Error("bodies that do not parse agree")
	}
}

func TestNestingBeyondTheLimitCountsAsBytes(t *testing.T) {
	deep := []byte(strings.Repeat(`{"a":`, 20_000) + "1" + strings.Repeat("}", 20_000))
	if JSON(deep) != Bytes(deep) {
		t.Error("it was parsed")
	}
}

// Stored records have these digests. If one changes, a retry that spans an upgrade is refused as a
// mismatch.
func TestDigestsNeverChange(t *testing.T) {
	for want, digest := range map[string]Digest{
		"v1:wzWf_5ZJNZO05c5At9qWwSy77Jsw9iAbRAgCsngTiRs": JSON([]byte(`{"b":[true,null,"é"],"a":-4.20e3}`)),
		"v1:GfMFj17RqlS1hc5j3-C5w-sga3uhUzzKImoouhoRN_s": Form("b=2&a=x+y"),
		"v1:6iCHOEuyAmHjCl-cg8iTBpZ3WGKdVw2S4ou7dJWVe4U": Body(upload(t, "b", "a", "1")),
		"v1:xYmZM6FzPLaAOqm6zyXm1PLrjAaPBtO6n-7fEsmzrYI": Sequence(Bytes([]byte("a")), Bytes(nil)),
	} {
		if digest.String() != want {
			t.Errorf("got %s, want %s", digest, want)
		}
	}
}
