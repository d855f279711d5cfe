package api

import "context"

// RedactMany selects the keys to [Redact]. Give one of Prefix and Scope.
type RedactMany struct {
	Namespace string `json:"namespace,omitempty"` // the default is DefaultNamespace
	Prefix    string `json:"prefix,omitempty"`    // what the keys start with

	// Scope selects all that the guards have stored for one caller. It is what the guard's Scope
	// returns, or for a scope of headers, each as "Name: value" on a line of its own.
	Scope string `json:"scope,omitempty"`

	Cursor string `json:"cursor,omitempty"` // the Next of the previous call
}

const maxScopeBytes = 16 << 10

func (r RedactMany) prepareRequest() (Request, *Error) {
	var v validator
	v.namespace(&r.Namespace)
	v.require((r.Prefix == "") != (r.Scope == ""), "prefix and scope: give exactly one")
	v.name("prefix", r.Prefix, MaxKeyBytes)
	v.text("scope", r.Scope, maxScopeBytes)
	return r, v.err
}

// Erased is what one call of [Store.RedactMany] or [Admin.Purge] has done.
type Erased struct {
	Records int `json:"records"`
	Open    int `json:"open"` // how many of those were pending or in doubt

	// Next is the Cursor for the next call. The work is done only when it is empty.
	Next string `json:"next,omitempty"`
}

// RedactMany redacts some hundreds of the selected keys, whether they have a record or only a history.
func (s *Store) RedactMany(ctx context.Context, r RedactMany) (Erased, error) {
	return request[Erased](ctx, s, r)
}

// Purge names the namespace whose records are to be deleted.
type Purge struct {
	Namespace string `json:"namespace"`
	Cursor    string `json:"cursor,omitempty"` // the Next of the previous call
}

func (p Purge) prepareRequest() (Request, *Error) {
	var v validator
	v.givenNamespace(p.Namespace)
	return p, v.err
}

// Purge deletes some hundreds of a namespace's records, so that their keys CAN RUN AGAIN, and
// redacts their history. The first call deletes nothing: it fixes the moment of the purge, and
// returns the cursor that confirms it. A key that is granted after that moment is left alone.
func (a *Admin) Purge(ctx context.Context, p Purge) (Erased, error) {
	return request[Erased](ctx, a.store, p)
}

// Scrub starts a scrub, or asks how one is going.
type Scrub struct {
	Index uint64 `json:"index,omitempty"` // of an earlier reply; leave it out to start
}

func (s Scrub) prepareRequest() (Request, *Error) { return s, nil }

// Scrubbed sorts the nodes, by name, by how far they have come with a scrub.
type Scrubbed struct {
	Index  uint64   `json:"index"`
	Done   []string `json:"done,omitempty"`
	Busy   []string `json:"busy,omitempty"`
	Silent []string `json:"silent,omitempty"` // They did not answer, and will scrub when they are back.
}

// Scrub has every node rewrite its files, so that none holds a result or a note that has been erased
// or swept. It returns at once. Call it again with the reply's Index until no node is busy. The store
// also scrubs by itself, once a day.
func (s *Store) Scrub(ctx context.Context, scrub Scrub) (Scrubbed, error) {
	return request[Scrubbed](ctx, s, scrub)
}
