package httpapi

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// RequestKind describes one type of [api.Request]. Each is a POST, whose body and reply are the JSON
// forms of its types in package api.
type RequestKind struct {
	Path      string
	Writes    bool
	AdminOnly bool

	request, reply reflect.Type
}

func kindOf[Request api.Request, Reply any](k RequestKind) RequestKind {
	k.request, k.reply = reflect.TypeFor[Request](), reflect.TypeFor[Reply]()
	return k
}

// EventsPath takes a POST for one page of events, and a GET for all of them as JSON Lines.
const EventsPath = "/v1/events"

// RequestKinds has a row for each request. The routes, the decoders and the permissions follow from it.
var RequestKinds = []RequestKind{
	kindOf[api.History, api.EventPage](RequestKind{Path: "/v1/history"}),
	kindOf[api.Events, api.EventPage](RequestKind{Path: EventsPath}),
	kindOf[api.Namespaces, api.NamespacePage](RequestKind{Path: "/v1/namespaces"}),
	kindOf[api.SetPolicy, api.Namespace](RequestKind{Path: "/v1/namespaces/set", Writes: true, AdminOnly: true}),
	kindOf[api.Move, api.Moved](RequestKind{Path: "/v1/namespaces/move", Writes: true, AdminOnly: true}),
	kindOf[api.RedactMany, api.Erased](RequestKind{Path: "/v1/redact/many", Writes: true}),
	kindOf[api.Purge, api.Erased](RequestKind{Path: "/v1/purge", Writes: true, AdminOnly: true}),
	kindOf[api.Scrub, api.Scrubbed](RequestKind{Path: "/v1/scrub", Writes: true}),
}

// KindOf returns the kind of a prepared request.
func KindOf(r api.Request) RequestKind {
	return RequestKinds[slices.IndexFunc(RequestKinds, func(k RequestKind) bool { return k.request == reflect.TypeOf(r) })]
}

// Fields returns the names of the fields that the request takes.
func (k RequestKind) Fields() (names []string) {
	for field := range k.request.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}

// Decode reads the body of a request, which may be empty.
func (k RequestKind) Decode(body []byte) (api.Request, *api.Error) {
	texts := map[string]string{}
	if len(bytes.TrimSpace(body)) > 0 {
		err := eachField(body, k.Path, k.Fields(), func(name, text string) *api.Error { texts[name] = text; return nil })
		if err != nil {
			return nil, err
		}
	}
	return k.Build(texts)
}

// Build makes a request from the text of each field that was given, in JSON, a query or a flag.
func (k RequestKind) Build(texts map[string]string) (api.Request, *api.Error) {
	request := reflect.New(k.request).Elem()
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if err := setText(request.Field(slices.Index(k.Fields(), name)), texts[name]); err != nil {
			return nil, fault.Invalid("%s: %w", name, err)
		}
	}
	return request.Interface().(api.Request), nil
}

// setText refuses an empty string, which would count as left out. An unset variable in a script could
// otherwise widen an erasure, or make a reader of events start again from the oldest.
func setText(field reflect.Value, text string) (err error) {
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch {
	case field.Kind() == reflect.String:
		field.SetString(text)
		return wire.NotEmpty(text)
	case field.Type() != reflect.TypeFor[time.Duration]():
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if err != nil {
			return errors.New("must be a whole number, in digits only")
		}
		field.Set(reflect.ValueOf(n).Convert(field.Type()))
	case strings.TrimSpace(text) != "0":
		var d time.Duration
		d, err = duration.Parse(text)
		field.SetInt(int64(d))
	}
	return err
}

// DecodeReply reads the reply to a request of this kind.
func (k RequestKind) DecodeReply(body []byte) (any, error) {
	reply := reflect.New(k.reply)
	err := Unmarshal(body, reply.Interface())
	return reply.Elem().Interface(), err
}

// DecodeEventsQuery reads the query of GET /v1/events.
func DecodeEventsQuery(query string) (events api.Events, follow bool, _ *api.Error) {
	values, invalid := decodeQuery(query, "events", []string{"namespace", "after", "follow"})
	if invalid != nil {
		return events, false, invalid
	}
	if values.Has("follow") {
		var err error
		if follow, err = strconv.ParseBool(values.Get("follow")); err != nil {
			return events, false, fault.Invalid("follow: must be true or false")
		}
		values.Del("follow")
	}
	texts := map[string]string{}
	for name := range values {
		texts[name] = values.Get(name)
	}
	request, invalid := KindOf(events).Build(texts)
	events, _ = request.(api.Events)
	return events, follow, invalid
}
