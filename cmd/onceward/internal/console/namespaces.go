package console

import (
	"context"
	"net/http"

	"github.com/onceward/onceward/api"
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
