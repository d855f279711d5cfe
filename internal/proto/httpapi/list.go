package httpapi

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// ListFields returns the names of the fields that a list takes.
func ListFields() []string {
	return []string{"namespace", "all_namespaces", "state", "prefix", "older_than", "cursor", "limit"}
}

// DecodeList reads the body of POST /v1/list, which may be empty.
func DecodeList(body []byte) (list api.List, err *api.Error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return list, nil
	}
	err = eachField(body, "list", ListFields(), func(name, text string) *api.Error { return SetListField(&list, name, text) })
	return list, err
}

// SetListField sets the named field from its text, which came from JSON or a flag.
func SetListField(list *api.List, name, text string) *api.Error {
	var err error
	switch name {
	case "namespace":
		list.Namespace, err = text, wire.NotEmpty(text)
	case "all_namespaces":
		list.AllNamespaces, err = strconv.ParseBool(text)
	case "state":
		list.State = api.State(text)
	case "prefix":
		list.Prefix = text
	case "older_than":
		list.OlderThan, err = duration.Parse(text)
	case "cursor":
		list.Cursor = text
	case "limit":
		list.Limit, err = strconv.Atoi(text)
		if err != nil || list.Limit < 1 {
			err = errors.New("must be a whole number, at least 1")
		}
	}
	if err != nil {
		return fault.Invalid("%s: %w", name, err)
	}
	return nil
}

// EncodeList returns the body of POST /v1/list.
func EncodeList(list api.List) []byte {
	return Marshal(struct {
		Namespace     string       `json:"namespace,omitempty"`
		AllNamespaces bool         `json:"all_namespaces,omitempty"`
		State         api.State    `json:"state,omitempty"`
		Prefix        string       `json:"prefix,omitempty"`
		OlderThan     jsonDuration `json:"older_than,omitempty"`
		Cursor        string       `json:"cursor,omitempty"`
		Limit         int          `json:"limit,omitempty"`
	}{list.Namespace, list.AllNamespaces, list.State, list.Prefix, jsonDuration(list.OlderThan), list.Cursor, list.Limit})
}

// Page is the reply to a list.
type Page struct {
	Records []Record `json:"records"`
	Next    string   `json:"next,omitempty"`
	Now     jsonTime `json:"now,omitzero"`
}

// PageOf returns the JSON form of page.
func PageOf(page api.Page) Page {
	records := make([]Record, len(page.Records))
	for i, record := range page.Records {
		records[i] = RecordOf(record)
	}
	return Page{records, page.Next, jsonTime(page.Now)}
}

// API returns the page that p stands for.
func (p Page) API() api.Page {
	page := api.Page{Next: p.Next, Now: time.Time(p.Now)}
	for _, record := range p.Records {
		page.Records = append(page.Records, record.api())
	}
	return page
}
