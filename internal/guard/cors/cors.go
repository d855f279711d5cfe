// Package cors lets a web page read the refusals and replays that a guard sends in a service's
// place, if the service's own CORS policy allows that page.
//
// The guard has no policy of its own. It repeats what the service has allowed for the same origin
// and path, and allows nothing else.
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

	// guardHeaders are the headers that a page must be able to read, to act on a refusal or a
	// replay.
	guardHeaders = "Idempotent-Replayed, Link, Retry-After, Stripe-Should-Retry"
)

const (
	// maxRemembered is how many pairs of an origin and a path a [Policy] keeps. Beyond that, a new
	// pair evicts an arbitrary one.
	maxRemembered = 16384

	// rememberFor is the longest that Chromium caches a preflight. For that long, a page may send
	// requests with no new preflight for the guard to learn from.
	rememberFor = 2 * time.Hour
)

// Policy caches what a service's responses have shown of its CORS policy. The zero value is empty
// and ready to use.
type Policy struct {
	mu      sync.Mutex
	allowed map[fingerprint.Digest]permission // nil until the service has allowed something
}

// permission is what the service allows one origin on one path.
type permission struct {
	anyOrigin, credentials bool
	expires                time.Time
}

// IsPreflight reports whether r is a CORS preflight, by which a browser asks if it may send a
// request.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// CrossOrigin reports whether r says that it comes from a page of another origin.
func CrossOrigin(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err == nil && *origin != url.URL{} && !strings.EqualFold(origin.Host, r.Host) && r.Header.Get("Sec-Fetch-Site") != "same-origin"
}

// cacheKey digests the origin and the path of r, so that an entry has a fixed size.
func cacheKey(r *http.Request) fingerprint.Digest {
	return fingerprint.Bytes([]byte(r.Header.Get("Origin") + "\n" + r.URL.Path))
}

// permissionIn returns the permission that the headers in response give to the origin of r.
func permissionIn(response http.Header, r *http.Request) (_ permission, allowed bool) {
	origin := response.Get(allowOrigin)
	given := permission{origin == "*", response.Get(allowCredentials) == "true", time.Now().Add(rememberFor)}
	return given, origin == "*" || origin == r.Header.Get("Origin")
}

// Learn remembers what the service's response to r allows. Only a preflight can take a permission
// away, since services often leave CORS headers out of their errors.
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

// Knows reports whether the service has ever allowed any origin, and whether p has an unexpired
// permission for the origin and path of r.
func (p *Policy) Knows(r *http.Request) (anyAllowed, thisAllowed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.allowed != nil, time.Now().Before(p.allowed[cacheKey(r)].expires)
}

// Allow sets the CORS headers in response for the origin of r. It removes those for any other
// origin, which a stored response may have.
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
	// Keep a wildcard as it is. Naming the origin could let the page read responses to requests
	// with cookies, which "*" does not allow.
	if given.anyOrigin {
		response.Set(allowOrigin, "*")
	}
	if given.credentials {
		response.Set(allowCredentials, "true")
	}
	response.Set(exposeHeaders, strings.Join(append([]string{guardHeaders}, response.Values(exposeHeaders)...), ", "))
}

// Service is a handler that can be asked for its CORS policy without the risk of a side effect. The
// proxy's forwarder is one.
type Service interface {
	// CORS returns the handler's policy, brought up to date for r if it is not nil.
	CORS(r *http.Request) *Policy
}
