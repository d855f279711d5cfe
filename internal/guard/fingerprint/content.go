package fingerprint

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"mime"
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
