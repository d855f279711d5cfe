package stream

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

// closingID is the id of the one message that is neither a request nor a reply. It asks the client to
// send no more requests, and to close the stream once it has its replies.
const closingID = 0

var errGarbled = errors.New("a message must have a line with its id and path, then any headers, and then an empty line")

// message is a request or a reply. It is laid out as in HTTP/1.1, with the id and the subject on
// its first line. A head in JSON made a lone lookup take a tenth longer.
type message struct {
	id      uint64
	subject string // It is the path of a request, or the status of a reply.
	header  http.Header
	body    []byte
}

// head returns the message up to its body, with room for so many more bytes. It fails if a header
// could pass for several. The API repeats no header.
func (m message) head(room int) (_ []byte, ok bool) {
	const usualBytes = 256
	buf := strconv.AppendUint(make([]byte, 0, usualBytes+room), m.id, 10)
	buf = append(append(append(buf, ' '), m.subject...), '\n')
	for name, values := range m.header {
		if len(values) != 1 || strings.ContainsAny(values[0], "\r\n") {
			return nil, false
		}
		buf = append(append(append(append(buf, name...), ": "...), values[0]...), '\n')
	}
	return append(buf, '\n'), true
}

func decode(data []byte) (message, error) {
	size, count, ended := 0, 0, false
	for line := range bytes.Lines(data) {
		if size, ended = size+len(line), len(bytes.TrimSpace(line)) == 0; ended {
			break
		}
		count++
	}
	first, rest, _ := strings.Cut(string(data[:size]), "\n")
	number, subject, _ := strings.Cut(strings.TrimSpace(first), " ")
	id, err := strconv.ParseUint(number, 10, 64)
	if err != nil || !ended || subject == "" || count > maxHeaders {
		return message{}, errGarbled
	}
	m, values := message{id, subject, make(http.Header, count), data[size:]}, make([]string, count)
	for i := range count - 1 {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return message{}, errGarbled
		}
		values[i] = strings.TrimSpace(value)
		m.header[http.CanonicalHeaderKey(name)] = values[i : i+1 : i+1]
	}
	return m, nil
}
