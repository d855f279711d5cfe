package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Steps finds the step of a request, from its path or from a header.
//
// Paths that a service is likely to treat as the same give the same step, whatever their escapes,
// their extra slashes, or the case of their fixed segments. [http.ServeMux] cannot do the matching,
// because it is sensitive to case.
type Steps struct {
	routes []route
	header string
}

type route struct {
	method   string   // empty if any method matches
	segments []string // in lower case; a variable is an empty string
}

// ParseSteps returns the Steps for routes and header. The step of a request is its path if that
// matches a route, and otherwise the value of header. A route is an optional method, which must be
// one of methods, followed by a path with variables such as {id}.
func ParseSteps(routes, methods []string, header string) (*Steps, error) {
	s := &Steps{header: header}
	for _, text := range routes {
		r, err := parseRoute(text)
		if err == nil && r.method != "" && !slices.Contains(methods, r.method) {
			err = errors.New("its method is not among the --methods that are guarded")
		}
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", text, err)
		}
		s.routes = append(s.routes, r)
	}
	return s, nil
}

// Each segment of a route must match one of these. A route in another framework's notation, such as
// /orders/:id, is refused, since it would match no request and silently guard nothing.
var (
	variable = regexp.MustCompile(`^\{[\w-]+\}$`)
	fixed    = regexp.MustCompile(`^([\pL\pN_.~@=+-]|%[[:xdigit:]]{2})([\pL\pN_.~@=+:-]|%[[:xdigit:]]{2})*$`)
)

func parseRoute(text string) (r route, _ error) {
	words := strings.Fields(text)
	if len(words) == 2 {
		r.method, words = strings.ToUpper(words[0]), words[1:]
	}
	if len(words) != 1 || !strings.HasPrefix(words[0], "/") {
		return r, errors.New("must be a path, with or without a method, such as 'POST /orders/{id}/pay'")
	}
	for _, segment := range segmentsOf(words[0]) {
		switch {
		case variable.MatchString(segment):
			r.segments = append(r.segments, "")
		case fixed.MatchString(segment):
			r.segments = append(r.segments, strings.ToLower(unescaped(segment)))
		default:
			return r, fmt.Errorf("%.40q is neither plain text nor a variable, which is written {name}", segment)
		}
	}
	return r, nil
}

func segmentsOf(escapedPath string) []string {
	return strings.FieldsFunc(path.Clean("/"+escapedPath), func(r rune) bool { return r == '/' })
}

func unescaped(segment string) string {
	plain, _ := url.PathUnescape(segment) // parseRoute or net/url has checked the escapes.
	return plain
}

// Of returns the step of r, or "" if it has none.
func (s *Steps) Of(r *http.Request) (string, error) {
	segments := segmentsOf(r.URL.EscapedPath())
	for _, route := range s.routes {
		if step, ok := route.step(r.Method, segments); ok {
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

// step returns the canonical spelling of the path with these segments, if it matches r.
func (r route) step(method string, segments []string) (string, bool) {
	if len(segments) != len(r.segments) || r.method != "" && !strings.EqualFold(method, r.method) {
		return "", false
	}
	step := make([]string, len(segments))
	for i, want := range r.segments {
		got := unescaped(segments[i])
		// The route was put in lower case, so do the same here. EqualFold alone does not match "İ"
		// with "i".
		if want != "" && !strings.EqualFold(strings.ToLower(got), want) {
			return "", false
		}
		step[i] = url.PathEscape(cmp.Or(want, got))
	}
	return "/" + strings.Join(step, "/"), true
}
