package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/base/address"
)

// ParseUpstream reads the URL of a service. HOST:PORT means plain HTTP.
func ParseUpstream(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if strings.ContainsAny(text, "@?#") { // The error must not repeat what may be a secret.
		return nil, errors.New("must have no user, query or fragment")
	}
	if err := address.Check(text); err != nil {
		return nil, err
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !validHost(u) {
		return nil, errors.New("must be an http or https URL, such as http://127.0.0.1:8080")
	}
	return u, nil
}

// validHost reports whether u has a host that is not just a number, and a port that is in range.
func validHost(u *url.URL) bool {
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	return strings.Trim(u.Hostname(), "0123456789") != "" && err == nil && port != 0
}

var (
	aroundEquals  = regexp.MustCompile(`\s*=\s*`)
	statusOrClass = regexp.MustCompile(`^[2-5](\d\d|xx)$`)
)

// timeoutStatuses report a timeout, after which the service may still act.
var timeoutStatuses = []int{http.StatusRequestTimeout, 499, http.StatusGatewayTimeout}

// ParsePolicy reads exceptions to the policy usual, such as "503=not_run" and "4xx=in_doubt". A
// rule for one status wins over a rule for its class. A class does not cover timeoutStatuses, which
// stay in doubt unless they are named.
func ParsePolicy(lists []string, usual func(status int) oncehttp.Verdict) (func(status int) oncehttp.Verdict, error) {
	rules := map[string]oncehttp.Verdict{}
	text := aroundEquals.ReplaceAllString(strings.ToLower(strings.Join(lists, ",")), "=")
	for rule := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		statuses, name, ok := strings.Cut(rule, "=")
		if !ok || !statusOrClass.MatchString(statuses) {
			return nil, fmt.Errorf("%.40q must be STATUS=VERDICT, such as 503=not_run or 4xx=in_doubt", rule)
		}
		var verdict oncehttp.Verdict
		if err := verdict.UnmarshalText([]byte(name)); err != nil {
			return nil, err
		}
		if statuses[0] == '2' && verdict == oncehttp.NotRun {
			return nil, fmt.Errorf("%s: a success cannot mean that nothing ran", rule)
		}
		if earlier, ok := rules[statuses]; ok && earlier != verdict {
			return nil, fmt.Errorf("%s is both %s and %s", statuses, earlier, verdict)
		}
		rules[statuses] = verdict
	}
	return func(status int) oncehttp.Verdict {
		if verdict, ok := rules[strconv.Itoa(status)]; ok {
			return verdict
		}
		if verdict, ok := rules[strconv.Itoa(status/100)+"xx"]; ok && !slices.Contains(timeoutStatuses, status) {
			return verdict
		}
		return usual(status)
	}, nil
}
