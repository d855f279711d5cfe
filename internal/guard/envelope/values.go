package envelope

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The members that identify a value as stored by the HTTP middleware, the MCP guard or `onceward
// run`.
const (
	httpMember = "http_status"
	MCPMember  = "mcp_result" // its value is a CallToolResult
	runMember  = "exit_status"
)

// Response is the value that the HTTP middleware stores.
type Response struct {
	Status       int                 `json:"http_status"`
	Header       map[string]Lines    `json:"header,omitempty"`
	HeaderBase64 map[string][][]byte `json:"header_base64,omitempty"` // headers that are not UTF-8
	Body         string              `json:"body,omitempty"`
	BodyBase64   []byte              `json:"body_base64,omitempty"`
	NotKept      bool                `json:"body_not_kept,omitempty"`

	// Credentials is set on a redirect, which is replayed only to a request with the same
	// credentials and cookies. It holds a salt, a space, and a salted digest of them.
	Credentials string `json:"credentials,omitempty"`

	// RedirectPath is set in place of Credentials on a redirect that only changes slashes. It is
	// the path that the redirect leads to.
	RedirectPath string `json:"respelled,omitempty"`

	bodyOnly bool // An operator gave only a body, so the status is our guess.
}

// SetHeader copies the response's headers into header.
func (r Response) SetHeader(header http.Header) {
	for name, values := range r.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	for name, values := range r.HeaderBase64 {
		header.Del(name)
		for _, value := range values {
			header.Add(name, string(value))
		}
	}
}

// Send writes the status and the body. If an operator gave only the body of a failure, the status is 422.
func (r Response) Send(w http.ResponseWriter, failed bool) {
	if failed && r.bodyOnly {
		r.Status = http.StatusUnprocessableEntity
	}
	w.WriteHeader(r.Status)
	if body := slices.Concat(r.BodyBase64, []byte(r.Body)); len(body) > 0 {
		_, _ = w.Write(body) // An error only means that the caller has left.
	}
}

// Lossless is implemented by the values that are known to survive a round trip through JSON, so
// that once.Do can skip that check for them.
type Lossless interface{ lossless() }

func (Response) lossless() {}
func (Output) lossless()   {}

// UnmarshalJSON reads a stored response. Any other value is an operator's, and becomes the body of
// a 200.
func (r *Response) UnmarshalJSON(data []byte) error {
	if hasMember(data, httpMember) {
		return r.read(data)
	}
	contentType := "application/json"
	if data[0] == '"' {
		contentType = "text/plain; charset=utf-8"
	}
	*r = Response{Status: http.StatusOK, Header: map[string]Lines{"Content-Type": {contentType}}, Body: Text(data), bodyOnly: true}
	return nil
}

func (r *Response) read(data []byte, opts ...json.Options) error {
	type fields Response
	err := json.Unmarshal(data, (*fields)(r), opts...)
	if err == nil && (r.Status < http.StatusOK || r.Status > 999) {
		return fmt.Errorf("%s: %d is not the status of a response", httpMember, r.Status)
	}
	return err
}

// Lines are the values of one header. An operator may write a single value as a plain string.
type Lines []string

// UnmarshalJSON implements [json.Unmarshaler].
func (l *Lines) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*l = Lines{Text(data)}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// Output is the value that `onceward run` stores.
type Output struct {
	Status       int    `json:"exit_status"`
	Stdout       string `json:"stdout,omitempty"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	Stderr       string `json:"stderr,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	NotKept      bool   `json:"output_not_kept,omitempty"`
}

// UnmarshalJSON reads a stored output. Any other value is an operator's, and becomes the standard
// output of a successful command.
func (o *Output) UnmarshalJSON(data []byte) error {
	if hasMember(data, runMember) {
		return o.read(data)
	}
	*o = Output{Stdout: strings.TrimSuffix(Text(data), "\n") + "\n"}
	return nil
}

func (o *Output) read(data []byte, opts ...json.Options) error {
	type fields Output
	err := json.Unmarshal(data, (*fields)(o), opts...)
	if err == nil && (o.Status < 0 || o.Status > 255) {
		return fmt.Errorf("%s: %d is not from 0 to 255", runMember, o.Status)
	}
	return err
}

// Check validates a value that an operator is about to store. It returns an error if the value has
// a guard's identifying member but is not in that guard's format, and so would not replay as
// intended.
func Check(value jsontext.Value) (err error) {
	strictly := json.RejectUnknownMembers(true)
	switch {
	case hasMember(value, httpMember):
		err = new(Response).read(value, strictly)
	case hasMember(value, runMember):
		err = new(Output).read(value, strictly)
	case hasMember(value, MCPMember):
		err = checkMCP(value)
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%.100s is not a member there, or is of the wrong type", e.JSONPointer)
	}
	return err
}

func checkMCP(value jsontext.Value) error {
	var v struct {
		Result *struct {
			IsError bool `json:"isError"`
			Content []struct {
				Type string `json:"type"`
			} `json:"content"`
		} `json:"mcp_result"`
	}
	if err := json.Unmarshal(value, &v); err != nil {
		return err
	}
	if v.Result == nil || len(v.Result.Content) == 0 {
		return errors.New(MCPMember + ": it needs content")
	}
	for _, block := range v.Result.Content {
		if block.Type == "" {
			return errors.New(MCPMember + `: each block of its content needs a type, such as "text"`)
		}
	}
	return nil
}

func hasMember(value jsontext.Value, member string) bool {
	var members map[string]jsontext.Value
	return json.Unmarshal(value, &members) == nil && members[member] != nil
}
