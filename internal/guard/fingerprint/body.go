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
	return nested(contentType, body, maxNesting)
}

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
func nested(contentType string, body []byte, levels int) Digest {
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	switch {
	case mediaType == "multipart/form-data":
		return multipartBody('M', body, parameters["boundary"], levels, formPart)
	case levels > 0 && strings.HasPrefix(mediaType, "multipart/"):
		return multipartBody('L', body, parameters["boundary"], levels, listPart)
	}
	return simple(contentType, mediaType, body)
}

// partNamer returns the name by which a part is sorted among the others, and a
// digest of what else counts in its header.
type partNamer func(textproto.MIMEHeader) (name string, rest Digest, _ error)

// multipartBody digests the parts of body, and not its boundary, which clients draw
// anew for a retry. One that does not parse is digested as [Bytes].
func multipartBody(tag byte, body []byte, boundary string, levels int, nameOf partNamer) Digest {
	var fields []field
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextPart()
		if err == io.EOF { // a body that is cut short gives a wrapped EOF
			return digestFields(tag, fields)
		} else if err != nil {
			return Bytes(body)
		}
		content, unread := io.ReadAll(part)
		name, rest, unparsed := nameOf(part.Header)
		if errors.Join(unread, unparsed) != nil {
			return Bytes(body)
		}
		contentType := part.Header.Get("Content-Type")
		value := Sequence(rest, Bytes([]byte(contentType)), Bytes(content))
		if mediaType, _, _ := mime.ParseMediaType(contentType); levels > 1 && strings.HasPrefix(mediaType, "multipart/") {
			value = Sequence(rest, Bytes([]byte(mediaType)), nested(contentType, content, levels-1))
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
