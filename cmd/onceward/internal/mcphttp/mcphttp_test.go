package mcphttp

import (
	"bufio"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

func object(text string) jsonobject.Object {
	o, _ := jsonobject.Parse([]byte(text))
	return o
}

func TestAStreamIsReadWhateverItsLineEndings(t *testing.T) {
	const events = "\uFEFFid: 1\nretry: 70\ndata:\n\n: alive\n\nevent: other\ndata: {\"id\":7}\n\ndata: {\"id\":8}\n\n" +
		"data: {\"method\":\ndata:\"m\",\"id\":7}\n\nid: 2\nevent: message\ndata: {\"id\":7.0,\"result\":{}}\n\n"
	for _, ending := range []string{"\n", "\r", "\r\n"} {
		var relayed string
		s := stream{awaited: mcpguard.NameOf([]byte("7")), relay: func(line []byte, _ jsonobject.Object) { relayed += string(line) }}
		response, err := s.read(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(events, "\n", ending))))
		if err != nil || !response.Has("result") || relayed != `{"method":"m","id":7}` || s.pause != 70*time.Millisecond {
			t.Errorf("%q: got %s, %v, after %q, with the pause %v", ending, response.JSON(), err, relayed, s.pause)
		}
		s.lastID = ""
		response, err = s.read(strings.NewReader(strings.ReplaceAll(strings.TrimSuffix(events, "\n"), "\n", ending)))
		if err == nil || response != nil || s.lastID != "1" {
			t.Errorf("%q: half an event gave %s, %v and the id %q", ending, response.JSON(), err, s.lastID)
		}
	}
}

func TestALineHasALimit(t *testing.T) {
	lines := lineReader{in: bufio.NewReader(strings.NewReader("1234\n12345\n"))}
	_, fits := lines.next(4)
	if _, over := lines.next(4); fits != nil || !errors.Is(over, errTooLarge) {
		t.Errorf("got %v and %v", fits, over)
	}
}

func FuzzStream(f *testing.F) {
	f.Add("data: {\"method\":\r\ndata: \"a\"}\r\rid\nretry: 1\n\n")
	f.Fuzz(func(t *testing.T, events string) {
		s := stream{relay: func(line []byte, message jsonobject.Object) {
			if line != nil && (slices.Contains(line, '\n') || !message.Has("method")) {
				t.Errorf("relayed %q", line)
			}
		}}
		if response, err := s.read(strings.NewReader(events)); response != nil || err == nil {
			t.Errorf("a stream that awaits nothing gave %s, %v", response.JSON(), err)
		}
	})
}

func TestMarkedArgumentsBecomeHeadersThatStayText(t *testing.T) {
	got := http.Header{}
	addParams(got, object(`{"properties":{"a":{"x-mcp-header":"A"},"b":{"x-mcp-header":"B"},"c":{"x-mcp-header":"C"},"d":{"x-mcp-header":"D"},
		"e":{"x-mcp-header":"no good"},"f":{"properties":{"g":{"x-mcp-header":"G"}}},"h":{"x-mcp-header":"H"},"i":{}}}`),
		object(`{"a":"line1\nline2","b":4.2e1,"c":false,"d":null,"e":"x","f":{"g":"us-west1"},"h":"=?base64?literal?=","i":1}`), 0)
	want := http.Header{
		"Mcp-Param-A": {"=?base64?bGluZTEKbGluZTI=?="}, "Mcp-Param-B": {"42"}, "Mcp-Param-C": {"false"},
		"Mcp-Param-G": {"us-west1"}, "Mcp-Param-H": {"=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func FuzzMirroredHeadersAgreeWithTheirBody(f *testing.F) {
	for _, name := range []string{"pay", " pay", "支払", "a\r\nb: c", "=?base64??=", "=?base64?="} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		params := object(`{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`).With("name", name)
		call := object(`{"id":1,"method":"tools/call"}`).With("params", params)
		header := mirrored(http.Header{nameHeader: {"other"}}, call)
		if err := CheckHeaders(header, call); err != nil || strings.ContainsAny(header.Get(nameHeader), "\r\n") {
			t.Errorf("%q: %v, %v", name, header, err)
		}
	})
}
