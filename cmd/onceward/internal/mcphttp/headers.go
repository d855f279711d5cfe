package mcphttp

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// SessionHeader carries the id of a session, in the revisions that have them.
const SessionHeader = "Mcp-Session-Id"

// From the revision 2026-07-28 on, these headers repeat parts of a request's body.
const (
	revisionHeader = "Mcp-Protocol-Version"
	methodHeader   = "Mcp-Method"
	nameHeader     = "Mcp-Name"
	paramPrefix    = "Mcp-Param-"
)

// A value that a header cannot hold is sent in Base64, between these.
const encodedStart, encodedEnd = "=?base64?", "?="

// maxParamDepth limits how deep in a schema we look for arguments that go in headers.
const maxParamDepth = 32

// nameMembers gives the member of a method's params that nameHeader repeats.
var nameMembers = map[string]string{
	"tools/call": "name", "prompts/get": "name", "resources/read": "uri",
	"tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId",
}

// RevisionOf returns the revision that a request names, or "" if it is too old to name one.
func RevisionOf(request jsonobject.Object) string {
	return request.Object("params").Object("_meta").Text("io.modelcontextprotocol/protocolVersion")
}

// TraceOf returns the trace that a request carries in its _meta.
func TraceOf(request jsonobject.Object) tracing.Carrier {
	meta := request.Object("params").Object("_meta")
	return tracing.Carrier{Parent: meta.Text(tracing.ParentName), State: meta.Text(tracing.StateName)}
}

// mirrored returns a copy of header that describes message, though it may have come with another.
func mirrored(header http.Header, message jsonobject.Object) http.Header {
	header, method := header.Clone(), message.Text("method")
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return name == methodHeader || name == nameHeader || name == "Last-Event-Id" || strings.HasPrefix(name, paramPrefix) && method != "tools/call"
	})
	TraceOf(message).SetHeader(header) // Many servers are traced only as HTTP servers.
	if revision := RevisionOf(message); revision >= mcpguard.SessionlessRevision {
		header.Set(revisionHeader, revision)
		header.Set(methodHeader, method)
		if member := nameMembers[method]; member != "" {
			header.Set(nameHeader, encode(message.Object("params").Text(member)))
		}
	}
	return header
}

// CheckHeaders returns an error if the headers of a client's request contradict its body, or lack
// one that its revision requires. A server or a gateway that went by the headers might otherwise
// run a call that the guard did not see.
func CheckHeaders(header http.Header, message jsonobject.Object) error {
	revision, method := RevisionOf(message), message.Text("method")
	required := revision >= mcpguard.SessionlessRevision && message.Has("id")
	want := map[string]string{methodHeader: method}
	if required {
		want[revisionHeader] = revision
	}
	if method == "tools/call" {
		want[nameHeader] = message.Object("params").Text("name")
	}
	for name, value := range want {
		got := header.Values(name)
		if len(got) == 0 && !required {
			continue
		}
		if len(got) != 1 || name == nameHeader && decode(got[0]) != value || name != nameHeader && got[0] != value {
			return fmt.Errorf("the request must have one %s header, which agrees with its body", name)
		}
	}
	return nil
}

func encode(value string) string {
	unprintable := strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
	if unprintable || strings.TrimSpace(value) != value || strings.HasPrefix(value, encodedStart) && strings.HasSuffix(value, encodedEnd) {
		return encodedStart + base64.StdEncoding.EncodeToString([]byte(value)) + encodedEnd
	}
	return value
}

// decode returns "" for a value whose Base64 is invalid.
func decode(value string) string {
	rest, starts := strings.CutPrefix(value, encodedStart)
	rest, ends := strings.CutSuffix(rest, encodedEnd)
	if !starts || !ends {
		return value
	}
	data, err := base64.StdEncoding.DecodeString(rest)
	if err != nil {
		return ""
	}
	return string(data)
}

// addParams adds a header for each argument that schema marks with x-mcp-header.
func addParams(header http.Header, schema, arguments jsonobject.Object, depth int) {
	for _, member := range schema.Object("properties") {
		property, _ := jsonobject.Parse(member.Value)
		name, value := property.Text("x-mcp-header"), arguments.Get(member.Name)
		switch kind := value.Kind(); {
		case kind == '{' && depth < maxParamDepth:
			addParams(header, property, arguments.Object(member.Name), depth+1)
		case name == "" || !httpapi.IsHeaderName(name):
		case kind == '"':
			header.Set(paramPrefix+name, encode(jsonobject.Text(value)))
		case kind == 't' || kind == 'f':
			header.Set(paramPrefix+name, string(value))
		case kind == '0':
			number, _ := strconv.ParseFloat(string(value), 64)
			header.Set(paramPrefix+name, strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
}
