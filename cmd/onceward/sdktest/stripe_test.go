package sdktest

import (
	"os"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// forEach runs test for each SDK in each dialect, with flags for the proxy.
func forEach(t *testing.T, flags []string, test func(r *rig, dialect string)) {
	for name, client := range sdks {
		for _, dialect := range []string{"ietf", "stripe"} {
			t.Run(name+"/"+dialect, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, client, append([]string{"--dialect", dialect}, flags...)...), dialect)
			})
		}
	}
}

var first = outcome{Charge: "ch_1"}

func refusal(code string) outcome { return outcome{Type: "idempotency_error", Code: code} }

func TestTheSDKsRetryLostRepliesAndChargeOnce(t *testing.T) {
	t.Parallel()
	forEach(t, nil, func(r *rig, _ string) {
		r.lose.Store(2)
		if r.want(r.charge(plain, ""), first, 1); r.sends.Load() != 3 {
			r.Errorf("the SDK sent %d requests", r.sends.Load())
		}
		r.want(r.charge(plain, ""), outcome{Charge: "ch_2"}, 2)
	})
}

func TestADuplicateWaitsForItsOriginal(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--wait", "1m"}, func(r *rig, _ string) {
		original, duplicate := r.startCharge(slow, "k"), r.startCharge(slow, "k")
		// The store counts a lookup after two seconds, by when an SDK's own retries are over.
		r.awaitMetric(`path="/v1/lookup",status="200"`)
		r.letGo()
		r.want(<-original, first, 1)
		r.want(<-duplicate, first, 1)
	})
}

func TestARunningOriginalIsAnErrorOrARetry(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--wait", "1ms"}, func(r *rig, dialect string) {
		original := r.startCharge(slow, "k")
		code := map[string]string{"ietf": "in_progress", "stripe": "lock_timeout"}[dialect]
		if r.want(r.charge(slow, "k"), refusal(code), 1); dialect == "stripe" && r.sends.Load() != 1+3 {
			r.Errorf("the duplicate was sent %d times", r.sends.Load()-1)
		}
		r.letGo()
		r.want(<-original, first, 1)
	})
}

func TestEachRefusalOfAKeyIsAnError(t *testing.T) {
	t.Parallel()
	forEach(t, nil, func(r *rig, _ string) {
		r.want(r.charge(plain, "used"), first, 1)
		r.want(r.charge(slow, "used"), refusal("mismatch"), 1)

		// The first caller is told that the bank was silent, unless its SDK retries.
		if got := r.charge(dropped, "dropped"); got != refusal("in_doubt") {
			r.want(got, outcome{Type: "api_error", Code: "upstream_failed"}, 2)
		}
		r.want(r.charge(dropped, "dropped"), refusal("in_doubt"), 2)

		r.want(r.charge(huge, "huge"), outcome{Charge: "ch_3"}, 3)
		r.want(r.charge(huge, "huge"), refusal("not_kept"), 3)

		for range 2 {
			r.want(r.charge(declined, "declined"), outcome{Type: "card_error", Code: "card_declined"}, 4)
		}
		r.want(r.charge(plain, "a,b"), outcome{Type: "invalid_request_error", Code: "key_invalid"}, 4)
	})
}

func TestAHeldStepIsAnError(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--step-route", "/v1/charges"}, func(r *rig, _ string) {
		r.want(r.charge(plain, ""), first, 1)
		r.want(r.charge(plain, ""), first, 1)
		r.want(r.charge(slow, ""), refusal("step_held"), 1)
	})
}

func TestARequestOverTheLimitIsAnError(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--max-request-bytes", "8"}, func(r *rig, _ string) {
		r.want(r.charge(plain, ""), outcome{Type: "invalid_request_error", Code: "too_large"}, 0)
	})
}

func TestAnUnreachableBankIsAnError(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--upstream", testkit.Addresses(t, 1)[0]}, func(r *rig, _ string) {
		r.want(r.charge(plain, ""), outcome{Type: "api_error", Code: "upstream_unreachable"}, 0)
	})
}

func TestAnUnreachableStoreIsAnError(t *testing.T) {
	t.Parallel()
	forEach(t, []string{"--timeout", "500ms"}, func(r *rig, _ string) {
		r.server.Stop(os.Kill)
		r.want(r.charge(plain, ""), outcome{Type: "api_error", Code: "unavailable"}, 0)
	})
}
