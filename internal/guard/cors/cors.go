// Package cors lets a web page read the responses that a guard gives in a
// service's place, if the service's own CORS policy allows that page.
//
// The guard has no policy of its own. It repeats what the service has said of the
// same origin and path, and allows nothing else.
package cors

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/guard/fingerprint"
)

const (
	allowOrigin      = "Access-Control-Allow-Origin"
	allowCredentials = "Access-Control-Allow-Credentials"
	exposeHeaders    = "Access-Control-Expose-Headers"

	// guardHeaders are those that a page needs to act on a refusal or a replay.
	guardHeaders = "Idempotent-Replayed, Link, Retry-After, Stripe-Should-Retry"
)

const (
	// maxRemembered is how many pairs of an origin and a path a [Policy] keeps. A
	// new one then takes the place of another.
	maxRemembered = 16384

	// rememberFor is as long as Chromium may go without repeating a preflight.
	rememberFor = 2 * time.Hour
)

// Policy is what is known of a service's CORS policy. The zero value knows nothing.
type Policy struct {
	mu      sync.Mutex
	allowed map[fingerprint.Digest]permission // nil until the service has allowed something
}

type permission struct {
	anyOrigin, credentials bool
	expires                time.Time
}

// IsPreflight reports whether r is a browser's question about a later request.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// CrossOrigin reports whether r says that it comes from a page of another origin.
func CrossOrigin(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err == nil && *origin != url.URL{} && !strings.EqualFold(origin.Host, r.Host) && r.Header.Get("Sec-Fetch-Site") != "same-origin"
}

func cacheKey(r *http.Request) fingerprint.Digest {
	return fingerprint.Bytes([]byte(r.Header.Get("Origin") + "\n" + r.URL.Path))
}

// permissionIn reads what response allows the origin of r.
func permissionIn(response http.Header, r *http.Request) (_ permission, allowed bool) {
	origin := response.Get(allowOrigin)
	given := permission{origin == "*", response.Get(allowCredentials) == "true", time.Now().Add(rememberFor)}
	return given, origin == "*" || origin == r.Header.Get("Origin")
}

// Learn notes what the service's response to r allows. Only a preflight can take a
// permission away, since services often leave CORS headers out of their errors.
func (p *Policy) Learn(r *http.Request, response http.Header) {
	if r.Header.Get("Origin") == "" {
		return
	}
	given, allowed := permissionIn(response, r)
	p.mu.Lock()
	defer p.mu.Unlock()
	if allowed || IsPreflight(r) {
		delete(p.allowed, cacheKey(r))
	}
	if !allowed {
		return
	}
	if p.allowed == nil {
		p.allowed = map[fingerprint.Digest]permission{}
	}
	for other := range p.allowed {
		if len(p.allowed) < maxRemembered {
			break
		}
		delete(p.allowed, other)
	}
	p.allowed[cacheKey(r)] = given
}

// Knows reports whether the service has allowed anything yet, and whether it has
// lately allowed the origin and path of r.
func (p *Policy) Knows(r *http.Request) (anyAllowed, thisAllowed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.allowed != nil, time.Now().Before(p.allowed[cacheKey(r)].expires)
}

// Allow gives response the CORS headers for the origin of r. They replace those for
// any other origin, which a stored response may have.
func (p *Policy) Allow(response http.Header, r *http.Request) {
	if r.Header.Get("Origin") == "" {
		return
	}
	given, allowed := permissionIn(response, r)
	if !allowed {
		p.mu.Lock()
		given = p.allowed[cacheKey(r)]
		p.mu.Unlock()
	}
	response.Del(allowOrigin)
	response.Del(allowCredentials)
	response.Add("Vary", "Origin")
	if time.Now().After(given.expires) {
		return
	}
	response.Set(allowOrigin, r.Header.Get("Origin"))
	if given.anyOrigin { // Unlike the page's own origin, "*" does not let its cookies count.
		response.Set(allowOrigin, "*")
	}
	if given.credentials {
		response.Set(allowCredentials, "true")
	}
	response.Set(exposeHeaders, strings.Join(append([]string{guardHeaders}, response.Values(exposeHeaders)...), ", "))
}

// Service is a handler that can be asked for its policy without the risk of an effect.
type Service interface {
	// CORS returns the handler's policy, brought up to date for r if it is not nil.
	CORS(r *http.Request) *Policy
}
