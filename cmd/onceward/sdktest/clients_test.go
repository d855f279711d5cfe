package sdktest

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stripe/stripe-go/v85"
)

// outcome is a charge's id, or the type and code of the SDK's error.
type outcome struct{ Charge, Type, Code string }

// sdk makes one charge at address, with the SDK's own retries. Given no key, the
// SDK makes one up.
type sdk func(t *testing.T, address string, amount int64, key string) outcome

var sdks = map[string]sdk{"stripe-go": stripeGo, "stripe-node": stripeNode}

func stripeGo(t *testing.T, address string, amount int64, key string) outcome {
	client := stripe.NewClient("sk_test_onceward", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:           new("http://" + address),
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	params := &stripe.ChargeCreateParams{Amount: &amount, Currency: new("eur")}
	if key != "" {
		params.SetIdempotencyKey(key)
	}
	charge, err := client.V1Charges.Create(t.Context(), params)
	if refused, ok := errors.AsType[*stripe.Error](err); ok {
		return outcome{Type: string(refused.Type), Code: string(refused.Code)}
	} else if err != nil {
		return outcome{Code: err.Error()}
	}
	return outcome{Charge: charge.ID}
}

func stripeNode(t *testing.T, address string, amount int64, key string) (got outcome) {
	out, err := exec.CommandContext(t.Context(), "node", "stripe.js", address, strconv.FormatInt(amount, 10), key).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Errorf("node failed; has `npm ci` been run?\n%s", exit.Stderr)
	} else if err := errors.Join(err, json.Unmarshal(out, &got)); err != nil {
		t.Errorf("node printed %q: %v", out, err)
	}
	return got
}
