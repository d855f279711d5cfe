// Package stream carries many requests of the HTTP API at once over one WebSocket connection.
//
// A stream changes how a request travels, and nothing else. The client hands over an
// [http.Request], and the node passes each message to the same handler that serves plain requests,
// so a stream cannot skip a check of a token or a limit. What it saves is a connection for each
// request under way, and the goroutines through which net/http passes a request on either side.
//
// Each message is a line of JSON, the head, followed by the body. A reply has the id of its
// request, and replies come in any order. docs/http.md describes the format for other clients.
package stream

import (
	"bytes"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/proto/httpapi"
)

const (
	// Path is where a stream is opened.
	Path = "/v1/stream"

	// maxRequestBytes limits a request's message. Larger requests go as plain HTTP, whose cost is
	// small beside theirs, so that a renewal never waits while one of them is sent.
	maxRequestBytes = 16 << 10

	// A node closes a stream on which no request has come for idleTimeout. The client stops using
	// one after half of that, so that no request crosses the closing.
	idleTimeout = 2 * time.Minute
)

// head is the first line of a message.
type head struct {
	ID      uint64            `json:"id,omitzero"`
	Path    string            `json:"path,omitzero"`   // Only a request has it.
	Status  int               `json:"status,omitzero"` // Only a reply has it.
	Headers map[string]string `json:"headers,omitzero"`

	// Closing is sent in a message of its own. It asks the client to send no more requests, and to
	// close the stream once it has its replies.
	Closing bool `json:"closing,omitzero"`
}

// encode returns the head as a line, with the given headers. The API repeats no header.
func (h head) encode(header http.Header) []byte {
	h.Headers = make(map[string]string, len(header))
	for name := range header {
		h.Headers[name] = header.Get(name)
	}
	return httpapi.Marshal(h)
}

func (h head) header() http.Header {
	header := make(http.Header, len(h.Headers))
	for name, value := range h.Headers {
		header.Set(name, value)
	}
	return header
}

type message struct {
	head
	body []byte
}

func decode(data []byte) (m message, _ error) {
	line, body, _ := bytes.Cut(data, []byte{'\n'})
	m.body = body
	err := httpapi.Unmarshal(line, &m.head)
	return m, err
}
