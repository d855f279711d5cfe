package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// ParseNote returns an [oncehttp.Options.Note] that copies parts of a request into a JSON object. Each of
// sources is the name of a header, or a JSON pointer into the body.
func ParseNote(sources []string) (func(*http.Request) string, error) {
	for _, source := range sources {
		switch {
		case strings.HasPrefix(source, "/"):
			if err := jsonobject.CheckPointer(source); err != nil {
				return nil, err
			}
		case !httpapi.IsHeaderName(source):
			return nil, fmt.Errorf("%.40q is neither the name of a header nor a JSON pointer, such as /order_id", source)
		case guard.IsCredential(source, ""):
			return nil, fmt.Errorf("%.40q looks like a credential, which whoever lists the store could then read", source)
		}
	}
	return func(r *http.Request) string {
		body, _ := io.ReadAll(r.Body) // The guard has it in memory.
		var note jsonobject.Object
		for _, source := range sources {
			if value := r.Header.Get(source); value != "" {
				note = note.With(source, value)
			} else if source[0] != '/' {
				continue
			} else if value := jsonobject.At(body, source); value != nil {
				note = note.With(source, value)
			}
		}
		if note == nil {
			return ""
		}
		return string(note.JSON())
	}, nil
}
