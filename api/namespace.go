package api

import (
	"context"
	"time"
)

// HistoryMode says which events a namespace keeps.
type HistoryMode string

// The modes of a history.
const (
	HistoryExceptions HistoryMode = "exceptions" // all but an ordinary claim, mark, renewal or commit
	HistoryAll        HistoryMode = "all"
)

// Policy holds the settings of a namespace. A limit of zero is no limit. A limit refuses only new
// records, with [OverLimit], and never a commit, a release or a replay.
type Policy struct {
	MaxBytes int64         `json:"max_bytes,omitempty"` // of records and history together
	MaxTTL   time.Duration `json:"max_ttl,omitempty"`
	MaxOpen  int64         `json:"max_open,omitempty"` // records that are pending or in doubt
	Rate     int64         `json:"rate,omitempty"`     // new records a second, with bursts of as many

	History     HistoryMode   `json:"history"`
	KeepHistory time.Duration `json:"keep_history"`
}

// Namespace is the policy of a namespace, and what it holds. An expired record counts until it is
// swept, which is usually within two seconds.
type Namespace struct {
	Name string `json:"namespace"`
	Policy

	// Owner is the id of the store that decides over the namespace. It is empty while that is serving.
	Stage Stage  `json:"stage"`
	Owner string `json:"owner,omitempty"`

	Records int64 `json:"records"`
	Open    int64 `json:"open"`
	InDoubt int64 `json:"in_doubt"`

	// These count each record's or event's text and result, and about 128 bytes beside them.
	Bytes        int64 `json:"bytes"`
	HistoryBytes int64 `json:"history_bytes"`
}

// Namespaces selects the namespaces to list.
type Namespaces struct {
	Namespace string `json:"namespace,omitempty"` // the default is all that have a policy, a record or an event
	Cursor    string `json:"cursor,omitempty"`    // the previous page's Next
	Limit     int    `json:"limit,omitempty"`     // the default is MaxListLimit
}

func (n Namespaces) prepareRequest() (Request, *Error) {
	var v validator
	v.name("namespace", n.Namespace, MaxNamespaceBytes)
	v.name("cursor", n.Cursor, MaxNamespaceBytes)
	v.pageLimit(&n.Limit, MaxListLimit)
	return n, v.err
}

// NamespacePage is a part of a listing of namespaces, in byte order.
type NamespacePage struct {
	Namespaces []Namespace `json:"namespaces"`
	Next       string      `json:"next,omitempty"` // empty on the last page
}

// Namespaces returns one page of namespaces, as they were at one instant.
func (s *Store) Namespaces(ctx context.Context, n Namespaces) (NamespacePage, error) {
	return request[NamespacePage](ctx, s, n)
}

// SetPolicy changes the settings of a [Policy] that it gives, and keeps the others.
type SetPolicy struct {
	Namespace   string         `json:"namespace"`
	MaxBytes    *int64         `json:"max_bytes,omitzero"`
	MaxTTL      *time.Duration `json:"max_ttl,omitzero"`
	MaxOpen     *int64         `json:"max_open,omitzero"`
	Rate        *int64         `json:"rate,omitzero"`
	History     HistoryMode    `json:"history,omitempty"`
	KeepHistory *time.Duration `json:"keep_history,omitzero"` // It applies to earlier events too.
}

func (p SetPolicy) prepareRequest() (Request, *Error) {
	var v validator
	v.givenNamespace(p.Namespace)
	v.require(p != SetPolicy{Namespace: p.Namespace}, "policy: give at least one setting")
	v.count("max_bytes", p.MaxBytes, int64(MaxToken))
	v.count("max_open", p.MaxOpen, int64(MaxToken))
	v.count("rate", p.Rate, MaxRate)
	if p.MaxTTL != nil && *p.MaxTTL != 0 {
		v.between("max_ttl", *p.MaxTTL, MinDuration, MaxTTL)
	}
	if p.KeepHistory != nil {
		v.between("keep_history", *p.KeepHistory, time.Second, MaxTTL)
	}
	v.require(p.History == "" || p.History == HistoryAll || p.History == HistoryExceptions, "history: must be all or exceptions")
	return p, v.err
}

// SetPolicy logs a change of policy, and returns the namespace as it then is.
func (a *Admin) SetPolicy(ctx context.Context, p SetPolicy) (Namespace, error) {
	return request[Namespace](ctx, a.store, p)
}
