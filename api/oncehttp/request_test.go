package oncehttp_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

func TestSpellingsOfAKeyAreOneKey(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.charge)
	s.wantFirst(s.send(h, "POST /charge", "", `Idempotency-Key: a"b c`), "ch_1")
	for _, header := range [][]string{
		{`Idempotency-Key: "a\"b c"`},
		{`idempotency-key:   a"b c` + "\t"},
		{`Idempotency-Key: "a\"b c";try=2`},
		{`Idempotency-Key: a"b c`, `Idempotency-Key: "a\"b c"`},
	} {
		s.wantReplay(s.send(h, "POST /charge", "", header...), "ch_1")
	}
	s.wantFirst(s.send(h, "POST /charge", "", `Idempotency-Key: A"B C`), "ch_2")
	s.wantFirst(s.send(h, "POST /charge", "", `Idempotency-Key: onceward_1`), "ch_3")
	s.wantFirst(s.send(h, "POST /charge", "", `Idempotency-Key: `+strings.Repeat("k", 255)), "ch_4")
}

func TestABadKeyIsRefusedEvenWhereNoneIsNeeded(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{KeyOptional: true}, s.charge)
	for key, mention := range map[string]string{
		``: "empty", `""`: "empty", `" "`: "empty", `"open`: "quote", `"a", "b"`: "quote", `a, b`: "comma", `“a”`: "ASCII",
		strings.Repeat("k", 256): "limit of 255", strings.Repeat("k", 9999): "limit of 255",
	} {
		if p := s.wantRefusal(s.send(h, "POST /charge", "", "Idempotency-Key: "+key), 400, "key_invalid"); !strings.Contains(p.Detail, mention) {
			t.Errorf("%.20s: %s", key, p.Detail)
		}
	}
	s.wantRefusal(s.send(h, "POST /charge", "", "Idempotency-Key: a", "Idempotency-Key: b"), 400, "key_invalid")
	s.wantEffects(0)
}

func TestRequestsWithNoKeyAreNeverReplaysOfEachOther(t *testing.T) {
	s := newShop(t)
	required, optional := s.guard(oncehttp.Options{}, s.charge), s.guard(oncehttp.Options{KeyOptional: true}, s.charge)
	for _, method := range []string{"POST", "PATCH", "post"} {
		s.wantRefusal(s.send(required, method+" /charge", "{}"), 400, "key_missing")
	}
	s.wantFirst(s.send(optional, "POST /charge", "{}"), "ch_1")
	s.wantFirst(s.send(optional, "POST /charge", "{}"), "ch_2")
}

func TestAnyUnsafeMethodWithAKeyIsGuarded(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{Methods: []string{"post"}}, s.charge)
	for _, method := range []string{"PUT", "DELETE", "PATCH", "MOVE"} {
		first := s.send(h, method+" /charge", "", "Idempotency-Key: "+method)
		s.wantReplay(s.send(h, method+" /charge", "", "Idempotency-Key: "+method), first.body)
	}
	s.wantFirst(s.send(h, "DELETE /charge", ""), "ch_5")
	s.wantFirst(s.send(h, "GET /charge", "", keyed), "ch_6")
	s.wantFirst(s.send(h, "GET /charge", "", keyed), "ch_7")
	s.wantRefusal(s.send(s.guard(oncehttp.Options{Methods: []string{"delete"}}, s.charge), "DELETE /charge", ""), 400, "key_missing")
}

func TestAKeyBelongsToOneRequest(t *testing.T) {
	s := newShop(t)
	h, asJSON := s.guard(oncehttp.Options{}, s.charge), "Content-Type: application/json"
	s.wantFirst(s.send(h, "POST /charge?x=1&y=2", `{"a":9007199254740992,"b":2}`, keyed, asJSON), "ch_1")
	s.wantReplay(s.send(h, "POST http://example.com:81/charge?y=2&x=1", `{"b": 2.0, "a": 9007199254740992}`, keyed, asJSON), "ch_1")
	for _, other := range [][2]string{
		{"POST /refund?x=1&y=2", `{"a":9007199254740992,"b":2}`},
		{"PATCH /charge?x=1&y=2", `{"a":9007199254740992,"b":2}`},
		{"POST /charge?x=1&y=3", `{"a":9007199254740992,"b":2}`},
		{"POST /charge?x=1&y=2", `{"a":9007199254740993,"b":2}`},
	} {
		s.wantRefusal(s.send(h, other[0], other[1], keyed, asJSON), 422, "mismatch")
	}
	s.wantEffects(1)
}

func TestRoutesThatAStrippedPrefixMakesAlikeStayApart(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.charge)
	s.wantFirst(s.send(http.StripPrefix("/charges", h), "POST /charges/new", "", keyed), "ch_1")
	s.wantRefusal(s.send(http.StripPrefix("/refunds", h), "POST /refunds/new", "", keyed), 422, "mismatch")
}

func TestTenantsShareNeitherKeysNorSteps(t *testing.T) {
	s := newShop(t)
	opts := oncehttp.Options{Scope: oncehttp.ScopeHeaders("authorization", "Stripe-Account"), Step: pathStep}
	h := s.guard(opts, s.charge)
	tenants := [][]string{
		{keyed, "Authorization: secret"},
		{keyed, "Authorization: secret", "Stripe-Account: a"},
		{keyed, "Authorization: secret", "Stripe-Account: b"},
		{keyed, "Stripe-Account: secret"},
	}
	for i, header := range tenants {
		s.wantFirst(s.send(h, "POST /pay", "", header...), "ch_"+string(rune('1'+i)))
	}
	opts.Scope = oncehttp.ScopeHeaders("Stripe-Account", "Authorization")
	for i, header := range tenants {
		s.wantReplay(s.send(s.guard(opts, s.charge), "POST /pay", "", header...), "ch_"+string(rune('1'+i)))
	}
	s.wantRefusal(s.post(h), 400, "scope_missing")

	page, err := s.store.List(t.Context(), api.List{Namespace: "http"})
	if err != nil || len(page.Records) != len(tenants) {
		t.Fatal(page, err)
	}
	for _, r := range page.Records {
		if strings.Contains(r.Key+r.Step+r.Note+r.Fingerprint, "secret") {
			t.Errorf("a credential is stored: %+v", r)
		}
	}
}

func TestAnEmptyScopeIsNobodys(t *testing.T) {
	s := newShop(t)
	s.wantRefusal(s.post(s.guard(oncehttp.Options{Scope: func(*http.Request) (string, error) { return "", nil }}, s.charge)), 400, "scope_missing")
	byHost := s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders("host")}, s.charge)
	s.wantFirst(s.send(byHost, "POST http://a.test/charge", "", keyed), "ch_1")
	s.wantFirst(s.send(byHost, "POST http://b.test/charge", "", keyed), "ch_2")
}

// Stored records have these names and fingerprints. If one changes, a retry that spans an upgrade
// runs again or is refused.
func TestARecordsNameAndFingerprintNeverChange(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders("Account"), Step: pathStep}, s.charge)
	s.send(h, "POST /pay?a=1", `{"cents":42}`, keyed, "Account: 7")
	const scope = "b3fb1f7cf5f570e7f2d64ca025b40898/" // printf 'Account: 7\n' | sha256sum | cut -c-32
	answer, err := s.store.Lookup(t.Context(), api.Lookup{Namespace: "http", Key: scope + "k"})
	if r := answer.Record; err != nil || r.Step != scope+"/pay" || r.Fingerprint != "v1:IP-I4tVk7lJhRCi5Nsru3I2sB6ZUr0-BaiNPnWyDv78 667a3b4a1452fba192a2d6b96047ebb0" || r.Note != `POST /pay, Idempotency-Key "k"` ||
		string(r.Result) != `{"onceward":1,"value":{"http_status":201,"body":"ch_1"}}` {
		t.Errorf("got %+v with %s, %v", r, r.Result, err)
	}
}

func TestABodyThatCannotBeCheckedRunsNothing(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{MaxRequestBytes: 4}, func(w http.ResponseWriter, r *http.Request) {
		s.effects.Add(1)
		_, _ = io.Copy(w, r.Body)
	})
	s.wantRefusal(s.send(h, "POST /charge", "12345", keyed), 413, "too_large")

	chunked := request(t.Context(), "POST /charge", "12345", keyed)
	chunked.ContentLength = -1
	s.wantRefusal(serve(h, chunked), 413, "too_large")

	cut := request(t.Context(), "POST /charge", "1234", keyed)
	cut.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	s.wantRefusal(serve(h, cut), 400, "invalid")

	consumed := request(t.Context(), "POST /charge", "1234", keyed)
	_, _ = io.Copy(io.Discard, consumed.Body)
	s.wantRefusal(serve(h, consumed), 500, "misused")

	s.wantEffects(0)
	s.wantFirst(s.send(h, "POST /charge", "1234", keyed), "1234")
}

func pathStep(r *http.Request) (string, error) { return r.URL.Path, nil }

func TestOnlyAStepThatNeedsTheBodyLimitsAnUnguardedRequest(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{KeyOptional: true, MaxRequestBytes: 8, Step: func(r *http.Request) (string, error) {
		if r.URL.Path == "/upload" {
			return "", nil
		}
		return r.FormValue("order"), nil
	}}, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	form := "Content-Type: application/x-www-form-urlencoded"
	s.wantFirst(s.send(h, "POST /upload", "0123456789", form), "0123456789")
	s.wantFirst(s.send(h, "POST /pay", "order=7", form), "order=7")
	s.wantReplay(s.send(h, "POST /pay", "order=7", form), "order=7")
	s.wantFirst(s.send(h, "POST /pay", "other=7", form), "other=7")
	s.wantRefusal(s.send(h, "POST /pay", "order=7&padding", form), 413, "too_large")
}

func TestABadStepRunsNothing(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{Step: pathStep}, s.charge)
	s.wantRefusal(s.send(h, "POST /a%00b", ""), 400, "invalid")
	s.wantRefusal(s.send(h, "POST /"+strings.Repeat("a", 900), ""), 400, "invalid")
	h = s.guard(oncehttp.Options{Step: func(*http.Request) (string, error) { return "", errors.New("no order") }}, s.charge)
	if p := s.wantRefusal(s.post(h), 400, "invalid"); p.Detail != "no order" {
		t.Error(p.Detail)
	}
	s.wantEffects(0)
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	s, all := newShop(t), oncehttp.SingleTenant
	for mention, opts := range map[string]oncehttp.Options{
		"scope":               {},
		"namespace: required": {Scope: all},
		"methods":             {Scope: all, Namespace: "n", Methods: []string{"POST,PATCH"}},
		"key header":          {Scope: all, Namespace: "n", KeyHeader: "Idempotency-Key:"},
		"dialect":             {Scope: all, Namespace: "n", Dialect: "paypal"},
		"namespace":           {Namespace: "a\n", Scope: all},
		"lease":               {Scope: all, Namespace: "n", Lease: 30},
		"ttl":                 {Scope: all, Namespace: "n", TTL: -time.Hour},
		"settle":              {Scope: all, Namespace: "n", Settle: 300},
		"timeout":             {Scope: all, Namespace: "n", Timeout: -1},
	} {
		if _, err := oncehttp.New(s.store, opts); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: %v", mention, err)
		}
	}
}
