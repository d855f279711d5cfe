package fingerprint

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"mime"
	"mime/multipart"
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
		return multipartForm(body, parameters["boundary"], levels)
	case levels > 0 && strings.HasPrefix(mediaType, "multipart/"):
		return multipartList(body, parameters["boundary"], levels)
	}
	return simple(contentType, mediaType, body)
}

// multipartList digests parts in their order, each with all of its headers.
func multipartList(body []byte, boundary string, levels int) Digest {
	var fields []field
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextPart()
		if err == io.EOF { // a body that is cut short gives a wrapped EOF
			return digestFields('L', fields)
		} else if err != nil {
			return Bytes(body)
		}
		typeAndContent, err := partContent(part, levels)
		if err != nil {
			return Bytes(body)
		}
		var headers []field
		for name, lines := range part.Header {
			if name != "Content-Type" {
				headers = append(headers, field{name + ":", strings.Join(lines, "\n")})
			}
		}
		value := Sequence(digestFields('H', headers), typeAndContent[0], typeAndContent[1])
		fields = append(fields, field{value: string(value[:])})
	}
}

// partContent digests a part's type and its content.
func partContent(part *multipart.Part, levels int) ([2]Digest, error) {
	content, err := io.ReadAll(part)
	contentType := part.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); levels > 1 && strings.HasPrefix(mediaType, "multipart/") {
		return [2]Digest{Bytes([]byte(mediaType)), nested(contentType, content, levels-1)}, err
	}
	return [2]Digest{Bytes([]byte(contentType)), Bytes(content)}, err
}
