// Package fingerprint digests requests, so that two spellings of one request
// agree and two different requests do not.
//
// Digests are stored with their records. A change to how one is computed would
// turn every retry across an upgrade into a mismatch, so the tests pin them.
package fingerprint

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
)

// Digest is the SHA-256 of a canonical encoding. Each kind of encoding starts with its own tag
// byte, so that digests of different kinds never collide.
type Digest [sha256.Size]byte

// String returns the digest as a record's fingerprint, with its version.
func (d Digest) String() string { return "v1:" + base64.RawURLEncoding.EncodeToString(d[:]) }

// Bytes digests data as it is.
func Bytes(data []byte) (d Digest) {
	h := sha256.New()
	h.Write([]byte{'B'})
	h.Write(data)
	h.Sum(d[:0])
	return d
}

// Sequence digests parts in their order.
func Sequence(parts ...Digest) Digest {
	canonical := append(make([]byte, 0, 1+len(parts)*sha256.Size), 'S')
	for _, part := range parts {
		canonical = append(canonical, part[:]...)
	}
	return sha256.Sum256(canonical)
}

// OfCopy returns the fingerprint of a record that holds a copy of another key's
// result, for a request with this fingerprint and step.
func OfCopy(request, step string) string {
	return "copy:" + Sequence(Bytes([]byte(request)), Bytes([]byte(step))).String()
}

// appendText appends a tag, the length of text, and text. The length keeps the encoding unambiguous
// whatever text contains.
func appendText(canonical []byte, tag byte, text string) []byte {
	return append(binary.AppendUvarint(append(canonical, tag), uint64(len(text))), text...)
}
