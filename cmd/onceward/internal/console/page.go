package console

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/traceparent"
	"github.com/onceward/onceward/internal/proto/fault"
)

//go:embed web
var files embed.FS

// The templates escape markup. The functions name and text also show the characters that would hide or
// reorder what is around them, so that one key cannot pass for another.
var layout = template.New("").Funcs(template.FuncMap{
	"name":       display.Printable,
	"text":       display.Message,
	"count":      func(n int) string { return humanize.Comma(int64(n)) },
	"count64":    humanize.Comma,
	"plural":     func(n int, word string) string { return english.PluralWord(n, word, "") },
	"size":       func(n int64) string { return humanize.IBytes(uint64(n)) },
	"duration":   duration.Format,
	"age":        func(now, t time.Time) string { return display.Age(now.Sub(t)) },
	"time":       func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"state":      func(s api.State) string { return strings.ReplaceAll(string(s), "_", " ") },
	"sum":        func(a, b int64) int64 { return a + b },
	"usage":      func(used, limit int64) int { return int(100 * float64(used) / float64(limit)) },
	"link":       keyLink,
	"downstream": downstreamKey,
	"trace":      traceparent.TraceID,
	"ticket":     ticketOf,
})

// view is one kind of page. Its template defines "main", which shows what read returns.
type view struct {
	template, title string
	read            func(*http.Request, *snapshot) (any, error)
}

type page struct {
	View, Title string
	Store       *snapshot
	Query       url.Values
	Made        time.Time
	Data        any
	Failure     *api.Error // If it is set, there is no Data.
}

func (c *console) serve(v view) http.HandlerFunc {
	t := template.Must(template.Must(layout.Clone()).ParseFS(files, "web/layout.html", "web/"+v.template+".html"))
	return func(w http.ResponseWriter, r *http.Request) {
		p := page{View: v.template, Title: v.title, Store: c.monitor.latest(), Query: r.URL.Query(), Made: time.Now()}
		err := parseForm(r)
		if err == nil {
			p.Data, err = v.read(r, p.Store)
		}
		status := http.StatusOK
		if err != nil {
			p.Data, p.Failure, status = nil, fault.From(err), http.StatusBadRequest
			if fault.Transient(err) {
				status = http.StatusServiceUnavailable
			}
		}
		var html bytes.Buffer
		if err := t.ExecuteTemplate(&html, "layout.html", p); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_, _ = html.WriteTo(w) // An error only means that the browser has left.
	}
}

func parseForm(r *http.Request) error {
	err := r.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return fault.New(api.TooLarge, "the form is too large, since a result may have up to 1 MiB; go back to shorten it")
	} else if err != nil {
		return fault.Invalid("the address or the form cannot be read: %v", err)
	}
	return nil
}

// field returns what was typed in a field. Spaces around it are usually left over from copying.
func field(r *http.Request, name string) string { return strings.TrimSpace(r.Form.Get(name)) }

func keyLink(namespace, key string) string {
	return "key?" + url.Values{"namespace": {namespace}, "key": {key}}.Encode()
}

func downstreamKey(r api.Record) string {
	return once.Grant{Namespace: r.Namespace, Key: r.Key}.DownstreamKey()
}

// figure writes a measurement with the few digits that are worth reading.
func figure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "–"
	case v < 10:
		return humanize.Ftoa(math.Round(v*10) / 10)
	}
	return humanize.Comma(int64(math.Round(v)))
}
