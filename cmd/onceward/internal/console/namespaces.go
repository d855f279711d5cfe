package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

func (c *console) namespaces(r *http.Request, s *snapshot) (any, error) {
	return c.readNamespaces(r.Context(), s.permitted(""), r.Form.Get("after"))
}

// readNamespaces reads the named namespaces, or if there are none, one page of all.
func (c *console) readNamespaces(ctx context.Context, names []string, cursor string) (all api.NamespacePage, _ error) {
	if len(names) == 0 {
		return c.store.Namespaces(ctx, api.Namespaces{Cursor: cursor})
	}
	for _, name := range names {
		page, err := c.store.Namespaces(ctx, api.Namespaces{Namespace: name})
		if err != nil {
			return all, err
		}
		all.Namespaces = append(all.Namespaces, page.Namespaces...)
	}
	return all, nil
}

// checkNamespace refuses a name that was typed if the store has nothing under it. An empty list would hide the slip.
func (c *console) checkNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	page, err := c.store.Namespaces(ctx, api.Namespaces{Namespace: name})
	if err == nil && !slices.ContainsFunc(page.Namespaces, func(n api.Namespace) bool { return n.Records > 0 || n.HistoryBytes > 0 }) {
		return fault.Invalid("the store has nothing in the namespace %q; check its spelling, or leave it empty for all of them", name)
	}
	return err
}
