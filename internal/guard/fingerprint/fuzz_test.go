package fingerprint

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
)

// longExponent finds the numbers that math/big would take too long over.
var longExponent = regexp.MustCompile(`[eE][+-]?\d{4}`)

func exact(number string) string {
	r, _ := new(big.Rat).SetString(number)
	return r.String()
}

func untyped(t *testing.T, data []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"a":[1.50,"\u0041",null],"b":{"c":true}}`), []byte(` { "b": {"c":true}, "a": [15e-1, "A", null] }`))
	f.Add([]byte(`[["a"],"b",9007199254740993]`), []byte(`[["a","b"],9007199254740992]`))
	f.Add([]byte(`{"a":1,"a":2}`), []byte(`"\ud83d"`))
	sameNumber := cmp.Comparer(func(a, b json.Number) bool { return exact(string(a)) == exact(string(b)) })
	f.Fuzz(func(t *testing.T, a, b []byte) {
		if !jsontext.Value(a).IsValid() {
			if JSON(a) != Bytes(a) {
				t.Fatal("it is not JSON, and not digested as bytes")
			}
			return
		}
		if respelt, err := json.Marshal(untyped(t, a)); err != nil || JSON(respelt) != JSON(a) {
			t.Fatalf("%s has another digest: %v", respelt, err)
		}
		if !longExponent.Match(a) && !longExponent.Match(b) {
			if same := jsontext.Value(b).IsValid() && cmp.Equal(untyped(t, a), untyped(t, b), sameNumber); same != (JSON(a) == JSON(b)) {
				t.Fatalf("that they are the same is %t, and their digests say otherwise", same)
			}
		}
	})
}

func FuzzNumber(f *testing.F) {
	for _, literal := range []string{"-0.0", "100", "-0.0750E+2", "9007199254740993e-20"} {
		f.Add(literal)
	}
	number := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?$`)
	canonical := regexp.MustCompile(`^(0|-?[1-9](\d*[1-9])?e(0|-?[1-9]\d*))$`) // one spelling for each value
	f.Fuzz(func(t *testing.T, literal string) {
		if !number.MatchString(literal) {
			return
		}
		if got := Number(literal); !canonical.MatchString(got) || exact(got) != exact(literal) {
			t.Fatalf("got %s", got)
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add("b=%41+&a=1&a=2&&c", "a=1&c=&a=2&b=A%20")
	f.Add("a=1&a=2", "a=2&a=1")
	f.Add("i[][id]=1&i[][n]=2", "i=%zz")
	f.Fuzz(func(t *testing.T, a, b string) {
		// A semicolon is text to Form, and an error to net/url.
		valuesA, badA := url.ParseQuery(strings.ReplaceAll(a, ";", "%3B"))
		valuesB, badB := url.ParseQuery(strings.ReplaceAll(b, ";", "%3B"))
		if same := a == b || badA == nil && badB == nil && maps.EqualFunc(valuesA, valuesB, slices.Equal); !same && Form(a) == Form(b) {
			t.Fatal("they differ, and have one digest")
		}
		// Encode sorts by name, which would change the order within a list.
		if respelt := valuesA.Encode(); badA == nil && !strings.Contains(respelt, "%5B%5D") && Form(respelt) != Form(a) {
			t.Fatalf("%s has another digest", respelt)
		}
	})
}

func FuzzMultipartForm(f *testing.F) {
	f.Add("--b\r\nContent-Disposition: form-data; name=\"a\"; filename=\"f\"\r\nContent-Type: text/plain\r\n\r\n1\r\n--b--\r\n")
	f.Add("--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b\r\n")
	f.Fuzz(func(t *testing.T, body string) {
		// The first part must count, whatever follows it.
		const form = "multipart/form-data; boundary=b"
		const head = "--b\r\nContent-Disposition: form-data; name=n\r\n\r\n"
		if Content(form, "", []byte(head+"1\r\n"+body)) == Content(form, "", []byte(head+"2\r\n"+body)) {
			t.Fatal("they differ, and have one digest")
		}
	})
}
