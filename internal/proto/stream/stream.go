// Package stream carries many requests of the HTTP API at once over one WebSocket connection.
//
// A stream changes how a request travels, and nothing else. The client hands over an
// [http.Request], and the node passes each message to the same handler that serves plain requests,
// so a stream cannot skip a check of a token or a limit. What it saves is a connection for each
// request under way, and the goroutines through which net/http passes a request on either side.
//
// A reply has the id of its request, and replies come in any order. docs/http.md describes the
// messages for other clients.
package stream

import "time"

const (
	// Path is where a stream is opened.
	Path = "/v1/stream"

	// maxRequestBytes limits a request's message. Larger requests go as plain HTTP, whose cost is
	// small beside theirs, so that a renewal never waits while one of them is sent.
	maxRequestBytes = 16 << 10

	// maxHeaders keeps a message of many tiny headers from taking many times its size in memory.
	maxHeaders = 64

	// A node closes a stream on which no request has come for idleTimeout. The client stops using
	// one after half of that, so that no request crosses the closing.
	idleTimeout = 2 * time.Minute
)
