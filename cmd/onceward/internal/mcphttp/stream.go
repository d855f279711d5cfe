package mcphttp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/jsonobject"
)

const (
	// The pause before a stream is resumed is the server's choice, but at least minPause.
	defaultPause = time.Second
	minPause     = 20 * time.Millisecond

	// maxFailures is how many attempts in a row may fail before a request's stream is given up.
	maxFailures = 5
)

// stream is a stream of server-sent events, which may go on over several connections.
type stream struct {
	relay   Relay
	awaited string // Names the id of the response that ends the stream. It is empty if none does.

	lastID string
	pause  time.Duration
}

// event is the part of an event that has been read so far.
type event struct {
	kind, id string
	data     []byte
}

// read relays the events of one connection, until it finds the awaited response.
func (s *stream) read(body io.Reader) (jsonobject.Object, error) {
	lines, e := lineReader{in: bufio.NewReader(body)}, event{id: s.lastID}
	for {
		line, err := lines.next(MaxMessageBytes - len(e.data))
		if err != nil {
			return nil, fmt.Errorf("the server's stream ended without an answer: %w", err)
		}
		if len(line) > 0 {
			s.addField(&e, line)
			continue
		}
		// Only a whole event moves lastID, so that the server sends a broken one again.
		s.lastID = e.id
		switch text, message := parseLine(e.data); {
		case e.kind != "" && e.kind != "message":
		case responds(message, s.awaited):
			return message, nil
		case message.Has("method"):
			s.relay(text, message)
		default:
			s.relay(nil, nil)
		}
		e = event{id: s.lastID}
	}
}

func (s *stream) addField(e *event, line []byte) {
	name, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "":
		s.relay(nil, nil)
	case "data":
		e.data = append(append(e.data, value...), '\n')
	case "event":
		e.kind = string(value)
	case "id":
		e.id = string(value)
	case "retry":
		if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			s.pause = max(time.Duration(milliseconds)*time.Millisecond, minPause)
		}
	}
}

// resume asks for the rest of a request's stream, as the revision 2025-11-25 allows, until it has
// the response. Its error never wraps [ErrNotRun], because the request itself was sent.
func (s *stream) resume(ctx context.Context, server Server, header http.Header) (jsonobject.Object, error) {
	for failures := 0; failures < maxFailures && s.wait(ctx); failures++ {
		switch response, status := s.get(ctx, server, header); {
		case response != nil:
			return response, nil
		case isFinal(status):
			return nil, fmt.Errorf("the server's stream ended without an answer, and resuming it failed with HTTP %d", status)
		case status == http.StatusOK: // A server may hang up as often as it likes.
			failures = -1
		}
	}
	return nil, errors.New("the server's stream ended without an answer, and could not be resumed")
}

// listen reads the stream on which a server sends what belongs to no request. It returns when ctx
// ends or the server refuses the stream. A refusal of the credentials does not count, since those may be
// renewed.
func (s *stream) listen(ctx context.Context, server Server, header func() http.Header) {
	for {
		_, status := s.get(ctx, server, header())
		if isFinal(status) && status != http.StatusUnauthorized || !s.wait(ctx) {
			return
		}
	}
}

func (s *stream) wait(ctx context.Context) bool {
	if s.pause == 0 {
		return backoff.Sleep(ctx, defaultPause)
	}
	return backoff.Sleep(ctx, s.pause)
}

// isFinal reports whether a GET that ended with status is not worth repeating. A 409 says that the
// server has yet to notice that the last connection broke.
func isFinal(status int) bool {
	return status > http.StatusOK && status < 500 && status != http.StatusConflict && status != http.StatusTooManyRequests
}

// get reads the stream over one more connection. The status is zero if the server gave none, and
// 200 only if reading on makes sense.
func (s *stream) get(ctx context.Context, server Server, header http.Header) (_ jsonobject.Object, status int) {
	header = mirrored(header, nil)
	header.Set("Accept", "text/event-stream")
	if s.lastID != "" {
		header.Set("Last-Event-ID", s.lastID)
	}
	response, err := server.Do(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil, 0
	}
	defer response.Body.Close()
	if !isStream(response) {
		return nil, max(response.StatusCode, http.StatusNoContent)
	}
	message, err := s.read(response.Body)
	if errors.Is(err, errTooLarge) {
		return nil, http.StatusRequestEntityTooLarge
	}
	return message, http.StatusOK
}

// lineReader reads lines that end in CR, LF or both.
type lineReader struct {
	in      *bufio.Reader
	afterCR bool
}

func (r *lineReader) next(limit int) (line []byte, _ error) {
	for len(line) <= limit {
		b, err := r.in.ReadByte()
		if err != nil {
			return nil, err
		}
		endsCRLF := r.afterCR && b == '\n'
		r.afterCR = b == '\r'
		switch {
		case endsCRLF:
		case b == '\r' || b == '\n':
			return line, nil
		default:
			line = append(line, b)
		}
	}
	return nil, errTooLarge
}
