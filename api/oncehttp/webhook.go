package oncehttp

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A webhook's sender picks the id, delivers again on anything but a 2xx, and may change the body in
// between. Anybody can send a forged delivery, and only the handler can tell, by its signature.

// Defaults of a guard that has [Options.Webhook] set.
const (
	// WebhookKeyHeader is the header in which the Standard Webhooks specification puts the id.
	WebhookKeyHeader = "Webhook-Id"

	// DefaultWebhookTTL outlasts the 30 days for which a Stripe event can be resent by hand.
	DefaultWebhookTTL = 35 * 24 * time.Hour
)

func (o Options) withWebhookDefaults() Options {
	o.KeyHeader, o.TTL = cmp.Or(o.KeyHeader, WebhookKeyHeader), cmp.Or(o.TTL, DefaultWebhookTTL)
	if o.Scope == nil {
		o.Scope = SingleTenant
	}
	if o.Policy == nil {
		o.Policy = WebhookPolicy
	}
	return o
}

// WebhookPolicy takes a 2xx as [Done] and any other answer as [NotRun], so that a delivery which the
// handler has rejected cannot use up an id. The exceptions are 408, 499, 502 and 504, which are
// [InDoubt]. With those, something in front of the handler says that it has had no answer itself.
func WebhookPolicy(status int) Verdict {
	switch status {
	case http.StatusRequestTimeout, statusClientClosedRequest, http.StatusBadGateway, http.StatusGatewayTimeout:
		return InDoubt
	}
	if status < http.StatusMultipleChoices {
		return Done
	}
	return NotRun
}

// deliveryKey gives each endpoint ids of its own. A sender gives an event the same id at every endpoint,
// and a route that answers 200 to anybody must not be able to use that id up. The path is taken exactly as
// it was sent, because a router may lead any other spelling to such a route.
func (x *exchange) deliveryKey() string {
	endpoint := fingerprint.Bytes([]byte(x.r.Method + " " + x.target.EscapedPath()))
	return fmt.Sprintf("%s@%x", x.key, endpoint[:8])
}

// acknowledge answers a delivery that must not run, and has no stored 2xx. Any other status would bring
// the delivery again, and the usual 410 would even ask the sender to disable the endpoint.
func (x *exchange) acknowledge() {
	x.w.Header().Set(ReplayedHeader, "true")
	x.w.WriteHeader(http.StatusOK)
}
