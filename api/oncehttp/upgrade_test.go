package oncehttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

// plant stores a record as the first release's proxy did for a request with the
// body {"cents":42} and the credential "Bearer old". With no result, it is in doubt.
func (s *shop) plant(key, step, fingerprint, result string) {
	s.Helper()
	const scope = "c269e82b0a9f3ab96617ae93298f9c0d/"
	claim := api.Claim{Namespace: "http", Key: scope + key, Fingerprint: fingerprint}
	if step != "" {
		claim.Step = scope + step
	}
	granted, err := s.store.Claim(s.Context(), claim)
	var settle api.Op = api.Abandon{Namespace: "http", Key: claim.Key, Token: granted.Record.Token}
	if result != "" {
		settle = api.Commit{Namespace: "http", Key: claim.Key, Token: granted.Record.Token, Result: []byte(result), FreeStep: strings.Contains(result, `"error"`)}
	}
	if _, unsettled := s.store.Do(s.Context(), settle); err != nil || unsettled != nil {
		s.Fatal(err, unsettled)
	}
}

func TestARetryThatSpansTheUpgradeIsAnsweredByTheFirstReleasesRecord(t *testing.T) {
	s := newShop(t)
	const created = `{"onceward":1,"value":{"http_status":201,"body":"old"}}`
	s.plant("k0", "", "v1:8zT7dcCPuKqWWL9XgY8iv0z--6VOLd6mbom7yB4H56U", created)
	s.plant("k1", "/orders/1/pay", "v1:VGXyjDMpl5L_oCRr58lIBkdSKDqV4e_ruAMV4B74e34", created)
	s.plant("k2", "/orders/2/pay", "v1:QU01bzks4CQPSZnl_1Xmx1478_sQgG1WyIQyU-lqcpg", "")
	s.plant("k3", "/orders/3/pay", "v1:pwmCXs4fIjaQiwUWWhFaXYgoBD5V0EL6dz1f4jhSFyc",
		`{"onceward":1,"value":{"http_status":402,"body":"old"},"error":"the response was 402 Payment Required"}`)

	opts := oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization"), Step: orderStep}
	post := func(key, path, cents string) reply {
		return s.send(s.guard(opts, s.charge), "POST "+path, `{"cents":`+cents+`}`, "Idempotency-Key: "+key, "Authorization: Bearer old", "Content-Type: application/json")
	}
	s.wantReplay(post("k0", "/charge", "42"), "old")
	s.wantRefusal(post("k0", "/charge", "43"), 422, "mismatch")
	for _, key := range []string{"k1", "fresh", "fresh"} {
		s.wantReplay(post(key, "/orders/1/pay", "42"), "old")
	}
	s.wantRefusal(post("fresher", "/orders/1/pay", "43"), 409, "step_held")
	s.wantRefusal(post("k2", "/orders/2/pay", "42"), 409, "in_doubt")
	s.wantRefusal(post("fresher", "/orders/2/pay", "42"), 409, "step_held")
	if got := post("k3", "/orders/3/pay", "42"); got.status != http.StatusPaymentRequired || !got.replayed() {
		t.Errorf("the decline is replayed as %v", got)
	}
	s.wantEffects(0)
	s.wantFirst(post("another card", "/orders/3/pay", "42"), "ch_1")

	opts.Reconcile = func(w http.ResponseWriter, _ *http.Request, _ api.Record) { _, _ = w.Write([]byte("found")) }
	s.wantReplay(post("k2", "/orders/2/pay", "42"), "found")
}
