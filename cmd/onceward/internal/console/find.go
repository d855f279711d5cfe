package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/scope"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/proto/fault"
)

const searchTime = 10 * time.Second

var downstreamKeys = regexp.MustCompile(`^[0-9a-f]{32}$`)

// startSearch turns the form into a link. A scope may be a credential, so only its hashes go into the link.
func startSearch(w http.ResponseWriter, r *http.Request) {
	if err := parseForm(r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	query := url.Values{"text": {field(r, "text")}, "namespace": {field(r, "namespace")}, "within": r.Form["within"]}
	if text := field(r, "scope"); text != "" {
		query["within"] = scope.Of(strings.ReplaceAll(text, "\r\n", "\n"))
	}
	redirect(w, "find?"+query.Encode())
}

// search tries a text as each thing that it could be, since an operator often has only a line from a log.
type search struct {
	Hits       []hit
	Now        time.Time
	Full       bool // There are more hits than a page shows.
	Unfinished bool // It ran out of time, or there are too many namespaces.

	store *api.Store
	scope scope.Scope
	text  string
}

type hit struct {
	api.Record
	By string
}

func (c *console) find(r *http.Request, s *snapshot) (any, error) {
	f := &search{store: c.store, scope: r.Form["within"], text: field(r, "text")}
	if !r.Form.Has("text") {
		return nil, nil
	} else if len(f.scope) == 1 {
		return nil, fault.Invalid("the link has lost a part of its scope; search again")
	}
	namespace := field(r, "namespace")
	all, err := c.readNamespaces(r.Context(), s.permitted(namespace), "")
	if err := cmp.Or(err, checkText(f.text), c.checkNamespace(r.Context(), namespace)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), searchTime)
	defer cancel()
	err = f.run(ctx, all.Namespaces)
	f.Unfinished = all.Next != "" || ctx.Err() != nil
	if errors.Is(err, errEnough) || ctx.Err() != nil {
		err = nil
	}
	return f, err
}

// run tries the quick ways first, in every namespace, so that running out of time loses the least.
func (f *search) run(ctx context.Context, namespaces []api.Namespace) error {
	ways := []func(context.Context, string) error{f.byStep, f.byPrefix}
	if downstreamKeys.MatchString(strings.ToLower(bare(f.text))) {
		ways = append(ways, f.byDownstreamKey(api.StateInDoubt), f.byDownstreamKey(""))
	}
	for _, way := range ways {
		for _, n := range namespaces {
			if err := way(ctx, n.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkText(text string) error {
	if len(text) > api.MaxKeyBytes || strings.ContainsFunc(text, unicode.IsControl) {
		return fault.Invalid("a key or a step has at most %d bytes, and no tab or line break; paste only one", api.MaxKeyBytes)
	}
	return nil
}

// bare drops the quotes and the comma that come with a name from a log or from JSON.
func bare(text string) string { return cmp.Or(strings.Trim(text, `"'“”,`), text) }

// spellings returns the text as it was typed, without its quotes, and as a guard with a single tenant would store that.
func (f *search) spellings() []string {
	all := []string{f.text, bare(f.text)}
	if stored := scopes.SingleTenant + all[1]; len(f.scope) == 0 && f.text != "" && len(stored) <= api.MaxKeyBytes {
		all = append(all, stored)
	}
	return slices.Compact(all)
}

func (f *search) byStep(ctx context.Context, namespace string) (err error) {
	for _, step := range f.spellings() {
		if step == "" {
			continue
		} else if len(f.scope) > 0 {
			if step, err = f.scope.FindStep(ctx, f.store, namespace, step); err != nil {
				return err
			}
		}
		answer, err := f.store.Lookup(ctx, api.Lookup{Namespace: namespace, Step: step})
		if err == nil && answer.Record.State != api.StateAbsent {
			err = f.add(answer.Record, "step", answer.Now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *search) byPrefix(ctx context.Context, namespace string) error {
	for _, prefix := range f.spellings() {
		err := f.each(ctx, api.List{Namespace: namespace, Prefix: prefix, Limit: pageSize + 1}, func(r api.Record, now time.Time) error {
			if r.Key == prefix || slices.Contains(f.scope.Keys(prefix), r.Key) {
				return f.add(r, "key", now)
			}
			return f.add(r, "prefix", now)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// byDownstreamKey reads every record in a state, because that key is a hash and has no index.
func (f *search) byDownstreamKey(state api.State) func(context.Context, string) error {
	return func(ctx context.Context, namespace string) error {
		return f.each(ctx, api.List{Namespace: namespace, State: state}, func(r api.Record, now time.Time) error {
			if strings.EqualFold(downstreamKey(r), bare(f.text)) {
				return errors.Join(f.add(r, "downstream key", now), errEnough)
			}
			return nil
		})
	}
}

func (f *search) each(ctx context.Context, list api.List, use func(api.Record, time.Time) error) error {
	_, err := f.scope.EachPage(ctx, f.store, list, func(page api.Page) error {
		for _, r := range page.Records {
			if err := use(r, page.Now); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

func (f *search) add(r api.Record, by string, now time.Time) error {
	if slices.ContainsFunc(f.Hits, func(h hit) bool { return h.Namespace == r.Namespace && h.Key == r.Key }) {
		return nil
	} else if f.Full = len(f.Hits) == pageSize; f.Full {
		return errEnough
	}
	r.Result = nil
	f.Hits, f.Now = append(f.Hits, hit{r, by}), now
	return nil
}
