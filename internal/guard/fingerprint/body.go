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

// Limits on the work of [Content]. Whatever exceeds them is digested byte for byte.
const (
	maxInflatedBytes = 16 << 20
	maxNesting       = 3 // of multipart bodies
)

// Content digests the body of an HTTP request by its meaning: JSON as [JSON] does, a form as [Form]
// does, a multipart body by its parts, and anything else as [Bytes]. It ignores compression and
// multipart boundaries, both of which may differ when a client builds a retry.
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

// inflate decompresses body. It fails if the encoding is unknown, the data is corrupt, or the
// result is over maxInflatedBytes.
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

// digestBody digests an uncompressed body by its content type. levels is how many levels of
// multipart bodies it parses, although a multipart form at the top is always parsed.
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

// partNamer returns the name by which a part is sorted among the others, and a digest of whatever
// else in its header is significant.
type partNamer func(textproto.MIMEHeader) (name string, rest Digest, _ error)

// multipartBody digests the parts of body and ignores its boundary, which clients choose at random
// for each send. A body that does not parse is digested as [Bytes].
func multipartBody(tag byte, body []byte, boundary string, levels int, nameOf partNamer) Digest {
	var fields []field
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextPart()
		if err == io.EOF { // Not errors.Is, because a truncated body gives a wrapped EOF.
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

// formPart is the partNamer for a form. Only the field's name and the file's name are significant.
func formPart(header textproto.MIMEHeader) (string, Digest, error) {
	_, disposition, err := mime.ParseMediaType(header.Get("Content-Disposition"))
	return disposition["name"], Bytes([]byte(disposition["filename"])), err
}

// listPart is the partNamer for other multipart types. It gives each part the same empty name, so
// that the parts keep their order. Every header is significant; multipartBody adds Content-Type.
func listPart(header textproto.MIMEHeader) (string, Digest, error) {
	var fields []field
	for name, lines := range header {
		if name != "Content-Type" {
			fields = append(fields, field{name, strings.Join(lines, "\n")})
		}
	}
	return "", digestFields('H', fields), nil
}
