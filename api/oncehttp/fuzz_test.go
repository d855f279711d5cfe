package oncehttp

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func FuzzKeyHeader(f *testing.F) {
	for _, line := range []string{" 8e03978e\t", `"a,\"b\\"`, `"a";p=1;q=:YQ==:;d=@1;s=%"x"`, `a,b`, `"a`, `" "`, "é"} {
		f.Add(line)
	}
	printable := regexp.MustCompile(`^[ -~]*[!-~][ -~]*$`)
	f.Fuzz(func(t *testing.T, line string) {
		key, err := keyIn([]string{line})
		if err != nil {
			return
		}
		quoted := strconv.Quote(key) // for printable ASCII, that is a string of RFC 9651
		if sent := strings.Trim(line, " \t"); !printable.MatchString(key) || len(key) > maxKeyBytes || sent != key && !strings.HasPrefix(sent, quoted) {
			t.Fatalf("got %q", key)
		}
		if again, err := keyIn([]string{quoted, line}); again != key || err != nil {
			t.Fatalf("%s is read as %q, %v", quoted, again, err)
		}
	})
}

func exchangeWith(w http.ResponseWriter) *exchange {
	return &exchange{Guard: new(Guard), w: w, r: httptest.NewRequest(http.MethodPost, "/", nil)}
}

func FuzzAResponseIsReplayedAsItWasWritten(f *testing.F) {
	f.Add(uint16(1), "/orders/7", "é", []byte(`{"id":7}`))
	f.Add(uint16(222), "\xff", "", []byte("\x00\xff"))
	f.Fuzz(func(t *testing.T, n uint16, first, second string, body []byte) {
		status, values := http.StatusOK+int(n%800), []string{first, second}
		rec := newRecorder(t.Context(), httptest.NewRecorder(), 0)
		rec.Header()["Link"] = values
		rec.WriteHeader(status)
		if _, err := rec.Write(body); err != nil || len(body) > MaxResponseBytes/2 {
			return
		}
		var stored response
		got := httptest.NewRecorder()
		x := exchangeWith(got)
		data, err := json.Marshal(x.stored(rec))
		if err == nil {
			err = json.Unmarshal(data, &stored)
		}
		if err != nil {
			t.Fatal(err)
		}
		x.replay(stored, false)
		if got.Code != status || !slices.Equal(got.Header()["Link"], values) || !bytes.Equal(got.Body.Bytes(), body) {
			t.Fatalf("%s is replayed as %d, %q, %q", data, got.Code, got.Header(), got.Body)
		}
	})
}

func FuzzAStoredResponseHasTheReplayedHeader(f *testing.F) {
	for _, value := range []string{
		`{"http_status":201,"header":{"location":"/a"},"header_base64":{"Link":["/w=="]},"body":"a"}`,
		`{"http_status":200,"body_not_kept":true}`, `{"http_status":100}`, `"ch_1"`, `null`,
		`{"http_status":200,"header":{"idempotent-replayed":"false"}}`,
	} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var stored response
		if json.Unmarshal(value, &stored) != nil || stored.Credentials != "" {
			return
		}
		got := httptest.NewRecorder()
		exchangeWith(got).replay(stored, false)
		if got.Code < http.StatusOK || !stored.NotKept && got.Code != stored.Status || got.Header().Get(ReplayedHeader) != "true" {
			t.Fatalf("it is replayed as %d, %q", got.Code, got.Header())
		}
	})
}
