package console

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/envelope"
)

// replay is what a retry of a committed key gets. Only its parts may hold a caller's data.
type replay struct {
	Summary string
	Failed  bool
	Opaque  bool // The store cannot tell whether the work succeeded.
	Parts   []part
}

type part struct{ Name, Text string }

func replayOf(r api.Record) *replay {
	var stored envelope.Of[jsontext.Value]
	p := &replay{Opaque: true}
	switch err := json.Unmarshal(r.Result, &stored); {
	case r.Redacted:
		p.Summary = "The result has been erased. A retry is told “done, result not kept”."
	case len(r.Result) == 0:
		p.Summary = "It was committed with an empty result."
	case err != nil || stored.Version != envelope.Version:
		p.Summary = "Its caller stored the result by itself, and a retry gets the same bytes."
		p.add("Result", r.Result)
	default:
		p.Opaque = false
		if p.Failed = stored.Error != nil; p.Failed {
			p.add("Error", []byte(*stored.Error))
		}
		p.addValue(stored)
	}
	return p
}

func (p *replay) addValue(stored envelope.Of[jsontext.Value]) {
	var members struct {
		HTTP jsontext.Value `json:"http_status"`
		Run  jsontext.Value `json:"exit_status"`
		MCP  jsontext.Value `json:"mcp_result"`
	}
	_ = json.Unmarshal(stored.Value, &members) // A value that is no object has none.
	var response envelope.Response
	var output envelope.Output
	switch {
	case members.HTTP != nil && json.Unmarshal(stored.Value, &response) == nil:
		p.Summary = "A retry gets the stored HTTP response." + unlessKept(response.NotKept, "Its body")
		head, header := new(strings.Builder), http.Header{}
		response.SetHeader(header)
		fmt.Fprintln(head, response.Status, http.StatusText(response.Status))
		_ = header.Write(head) // A Builder does not fail.
		p.add("Status and headers", []byte(strings.ReplaceAll(head.String(), "\r\n", "\n")))
		p.add("Body", slices.Concat(response.BodyBase64, []byte(response.Body)))
	case members.Run != nil && json.Unmarshal(stored.Value, &output) == nil:
		p.Summary = "A retry gets the command's stored status and output." + unlessKept(output.NotKept, "The output")
		p.add("Exit status", []byte(strconv.Itoa(output.Status)))
		p.add("Standard output", slices.Concat(output.StdoutBase64, []byte(output.Stdout)))
		p.add("Standard error", slices.Concat(output.StderrBase64, []byte(output.Stderr)))
	case members.MCP != nil:
		p.Summary = "A retry gets the MCP tool's stored result."
		p.addJSON("Tool result", members.MCP)
	case p.Failed:
		p.Summary = "A retry gets the stored failure. An HTTP guard gives it the status 422."
		if stored.Value.Kind() != 'n' {
			p.addJSON("Value", stored.Value)
		}
	case stored.Value == nil:
		p.Summary = "A retry is told “done, result not kept”, by an HTTP guard with the status 410."
		p.add("Why it was not kept", []byte(stored.NotKept))
	default:
		p.Summary = "A retry gets the stored value. An HTTP guard sends it as the body of a 200, and a command prints it."
		p.addJSON("Value", stored.Value)
	}
}

func unlessKept(notKept bool, what string) string {
	if notKept {
		return " " + what + " was not kept."
	}
	return ""
}

// addJSON indents a value, unless it is so large that deep nesting could make it far larger.
func (p *replay) addJSON(name string, value jsontext.Value) {
	if value = slices.Clone(value); len(value) < 8<<10 {
		_ = value.Indent(jsontext.WithIndent("  ")) // It has been parsed already.
	}
	p.add(name, value)
}

// add escapes the bytes that are not text, and the characters that a page would hide or act on.
func (p *replay) add(name string, data []byte) {
	if len(data) > 0 {
		quoted := strconv.QuoteToGraphic(string(data))
		p.Parts = append(p.Parts, part{name, unquoter.Replace(quoted[1 : len(quoted)-1])})
	}
}

var unquoter = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t")
