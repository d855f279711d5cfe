package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api/oncehttp"
)

// ParseUpstream reads the URL of a service. HOST:PORT means plain HTTP.
func ParseUpstream(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("must be an http or https URL, such as http://127.0.0.1:8080")
	case u.User != nil, u.RawQuery != "", u.Fragment != "":
		return nil, errors.New("must have no user, query or fragment")
	}
	return u, nil
}

var (
	aroundEquals = regexp.MustCompile(`\s*=\s*`)
	statusOrKind = regexp.MustCompile(`^[2-5](\d\d|xx)$`)
)

// ParsePolicy reads exceptions to the default policy, such as "503=not_run" and
// "4xx=in_doubt". A status wins over its class.
func ParsePolicy(lists []string) (func(status int) oncehttp.Verdict, error) {
	rules := map[string]oncehttp.Verdict{}
	text := aroundEquals.ReplaceAllString(strings.ToLower(strings.Join(lists, ",")), "=")
	for rule := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		statuses, name, ok := strings.Cut(rule, "=")
		if !ok || !statusOrKind.MatchString(statuses) {
			return nil, fmt.Errorf("%.40q must be STATUS=VERDICT, such as 503=not_run or 4xx=in_doubt", rule)
		}
		var verdict oncehttp.Verdict
		if err := verdict.UnmarshalText([]byte(name)); err != nil {
			return nil, err
		}
		if earlier, ok := rules[statuses]; ok && earlier != verdict {
			return nil, fmt.Errorf("%s is both %s and %s", statuses, earlier, verdict)
		}
		rules[statuses] = verdict
	}
	return func(status int) oncehttp.Verdict {
		for _, name := range []string{strconv.Itoa(status), strconv.Itoa(status/100) + "xx"} {
			if verdict, ok := rules[name]; ok {
				return verdict
			}
		}
		return oncehttp.DefaultPolicy(status)
	}, nil
}

// Steps says which requests have a step.
type Steps struct {
	routes *http.ServeMux
	header string
}

// ParseSteps returns steps that are the paths which match routes, or else the
// values of header. A route is a path as [http.ServeMux] takes it, after an
// optional method, which must be one of methods.
func ParseSteps(routes, methods []string, header string) (*Steps, error) {
	s := &Steps{routes: http.NewServeMux(), header: header}
	for _, route := range routes {
		if err := s.add(route, methods); err != nil {
			return nil, fmt.Errorf("%.100q: %w", route, err)
		}
	}
	return s, nil
}

func (s *Steps) add(route string, methods []string) (err error) {
	words := strings.Fields(route)
	if len(words) == 0 || len(words) > 2 || !strings.HasPrefix(words[len(words)-1], "/") {
		return errors.New("must be a path, with or without a method, such as 'POST /orders/{id}/pay'")
	}
	pattern := path.Clean(words[len(words)-1])
	if strings.Contains(pattern, "/:") || strings.ContainsAny(pattern, "*<?,") {
		return errors.New("give one path, with each variable as {name} and no query")
	} else if pattern == "/" {
		pattern = "/{$}" // not every path
	}
	if len(words) == 2 {
		method := strings.ToUpper(words[0])
		if !slices.Contains(methods, method) {
			return fmt.Errorf("%.20q is not among the --methods that are guarded", words[0])
		}
		pattern = method + " " + pattern
	}
	defer func() { // that is how a ServeMux refuses a pattern
		if p := recover(); p != nil {
			err = errors.New(registeredAt.ReplaceAllString(fmt.Sprint(p), ""))
		}
	}()
	s.routes.Handle(pattern, http.NotFoundHandler())
	return nil
}

var registeredAt = regexp.MustCompile(` \(registered at [^)]*\)`)

// Of returns the step of r. Spellings of a path that a service is likely to take
// for one, by escapes or extra slashes, are one step.
func (s *Steps) Of(r *http.Request, _ []byte) (string, error) {
	segments := strings.Split(path.Clean("/"+r.URL.EscapedPath()), "/")
	for i, segment := range segments {
		plain, _ := url.PathUnescape(segment) // the server has checked it
		segments[i] = url.PathEscape(plain)
	}
	step := strings.Join(segments, "/")
	if target, err := url.ParseRequestURI(step); err == nil {
		if _, matched := s.routes.Handler(&http.Request{Method: strings.ToUpper(r.Method), URL: target}); matched != "" {
			return step, nil
		}
	}
	switch lines := r.Header.Values(s.header); len(lines) {
	case 0:
		return "", nil
	case 1:
		return lines[0], nil
	}
	return "", fmt.Errorf("%s: it must not be there twice", s.header)
}
