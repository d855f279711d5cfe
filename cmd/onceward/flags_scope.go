package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// scopeFlags say how a guard that serves HTTP tells its callers apart.
type scopeFlags struct {
	headers      []string
	singleTenant bool
}

func (s *scopeFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.headers, "scope-header", nil, "keep callers apart by the headers `NAME,...`, such as X-Account-Id")
	flags.BoolVar(&s.singleTenant, "single-tenant", false, "let all callers share their keys, and so their responses")
}

// scope returns the scope, and the names of the headers that it reads.
func (s *scopeFlags) scope() (oncehttp.Scope, []string, error) {
	if s.singleTenant {
		return oncehttp.SingleTenant, nil, nil
	}
	names := splitList(s.headers)
	if len(names) == 0 {
		return nil, nil, errors.New("say how callers are told apart, so that none gets another's response: --scope-header NAME, or --single-tenant")
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !httpapi.IsHeaderName(name) }); i >= 0 {
		return nil, nil, fmt.Errorf("--scope-header: %.40q is not the name of a header", names[i])
	}
	return oncehttp.ScopeHeaders(names...), names, nil
}
