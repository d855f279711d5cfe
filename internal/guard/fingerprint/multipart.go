package fingerprint

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"
)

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
