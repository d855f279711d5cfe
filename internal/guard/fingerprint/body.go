package fingerprint

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"
)

// Limits on the work of [Content]. What is beyond them counts byte for byte.
const (
	maxInflatedBytes = 16 << 20
	maxNesting       = 3 // of multipart bodies
)

// Content digests the body of an HTTP request by what it holds. Beyond what [Body]
// ignores, it looks through compression and the boundaries of any multipart type,
// both of which a client may make anew for a retry.
func Content(contentType, contentEncoding string, body []byte) Digest {
	if inflated, ok := inflate(contentEncoding, body); ok {
		body = inflated
	}
	return digestBody(contentType, body, maxNesting)
}

// Body is the digest that the first release stored for a request's body. Unlike [Content], it
// does not inflate the body, and the only multipart type that it parses is a top-level form. It is
// needed to recognise the records that the first release stored.
func Body(contentType string, body []byte) Digest { return digestBody(contentType, body, 0) }

func inflate(encoding string, body []byte) (_ []byte, ok bool) {
	var inflater io.Reader
	var err error
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "gzip", "x-gzip":
		inflater, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		inflater, err = zlib.NewReader(bytes.NewReader(body))
	default:
		return nil, false
	}
	if err != nil {
		return nil, false
	}
	inflated, err := io.ReadAll(io.LimitReader(inflater, maxInflatedBytes+1))
	return inflated, err == nil && len(inflated) <= maxInflatedBytes
}

// nested is [Body], looking this many levels into multipart bodies.
func digestBody(contentType string, body []byte, levels int) Digest {
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	switch {
	case mediaType == "multipart/form-data":
		return multipartBody('M', body, parameters["boundary"], levels, formPart)
	case levels > 0 && strings.HasPrefix(mediaType, "multipart/"):
		return multipartBody('L', body, parameters["boundary"], levels, listPart)
	case mediaType == "application/json", strings.HasSuffix(mediaType, "+json"):
		return JSON(body)
	case mediaType != "application/x-www-form-urlencoded" && mediaType != "text/plain" && contentType != "":
		return Bytes(body)
	case looksLikeJSON(body): // By default curl labels JSON as a form, and fetch as plain text.
		return JSON(body)
	case mediaType == "application/x-www-form-urlencoded" && len(body) > 0:
		return Form(string(body))
	}
	return Bytes(body)
}

func looksLikeJSON(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

// partNamer returns the name by which a part is sorted among the others, and a
// digest of what else counts in its header.
type partNamer func(textproto.MIMEHeader) (name string, rest Digest, _ error)

// multipartBody digests the parts of body, and not its boundary, which clients draw
// anew for a retry. One that does not parse is digested as [Bytes].
func multipartBody(tag byte, body []byte, boundary string, levels int, nameOf partNamer) Digest {
	var fields []field
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextPart()
		if err == io.EOF { // a body that is cut short gives a wrapped EOF
			return digestFields(tag, fields)
		} else if err != nil {
			return Bytes(body)
		}
		content, readErr := io.ReadAll(part)
		name, rest, nameErr := nameOf(part.Header)
		if errors.Join(readErr, nameErr) != nil {
			return Bytes(body)
		}
		contentType := part.Header.Get("Content-Type")
		value := Sequence(rest, Bytes([]byte(contentType)), Bytes(content))
		mediaType, _, _ := mime.ParseMediaType(contentType)
		if levels > 1 && strings.HasPrefix(mediaType, "multipart/") {
			value = Sequence(rest, Bytes([]byte(mediaType)), digestBody(contentType, content, levels-1))
		}
		fields = append(fields, field{name, string(value[:])})
	}
}

// formPart knows a part of a form by its field's name and its file's.
func formPart(header textproto.MIMEHeader) (string, Digest, error) {
	_, disposition, err := mime.ParseMediaType(header.Get("Content-Disposition"))
	return disposition["name"], Bytes([]byte(disposition["filename"])), err
}

// listPart gives a part no name, so that the parts keep their order, and lets all
// of its header count.
func listPart(header textproto.MIMEHeader) (string, Digest, error) {
	var fields []field
	for name, lines := range header {
		if name != "Content-Type" {
			fields = append(fields, field{name, strings.Join(lines, "\n")})
		}
	}
	return "", digestFields('H', fields), nil
}
