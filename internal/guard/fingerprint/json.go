package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON digests a JSON value, ignoring spacing, escapes, the order of members and the spelling of
// numbers. Data that is not JSON is digested as [Bytes]. So is JSON with a repeated member, because
// parsers disagree on what it means.
//
// It does not use jsontext's Canonicalize, which follows RFC 8785 and rounds numbers to float64.
// Two ids that differed only in their last digits would then have the same digest.
func JSON(data []byte) Digest {
	dec := decoders.Get().(*jsontext.Decoder)
	dec.Reset(bytes.NewBuffer(data))
	if len(data) <= maxPooledBytes {
		defer decoders.Put(dec)
	}
	canonical, err := appendValue(append(make([]byte, 0, len(data)+sha256.Size), 'J'), dec)
	if err != nil {
		return Bytes(data)
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return Bytes(data)
	}
	return sha256.Sum256(canonical)
}

// A decoder keeps a reference to its last input, so it goes back to the pool only if that input was
// no larger than maxPooledBytes.
const maxPooledBytes = 16 << 10

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// appendValue appends the canonical encoding of the next value in dec. Its recursion is bounded by
// the decoder's limit of 10,000 levels.
func appendValue(canonical []byte, dec *jsontext.Decoder) ([]byte, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := token.Kind(); kind {
	case '"':
		return appendText(canonical, '"', token.String()), nil
	case '0':
		return appendText(canonical, '0', Number(token.String())), nil
	case '[':
		return appendArray(canonical, dec)
	case '{':
		return appendObject(canonical, dec)
	default:
		return append(canonical, byte(kind)), nil
	}
}

func appendArray(canonical []byte, dec *jsontext.Decoder) (_ []byte, err error) {
	canonical = append(canonical, '[')
	for dec.PeekKind() != ']' {
		canonical, err = appendValue(canonical, dec)
		if err != nil {
			return nil, err
		}
	}
	_, err = dec.ReadToken()
	return append(canonical, ']'), err
}

// appendObject appends a hash of the object's sorted members. Appending the sorted members
// themselves would copy a nested object once for each level above it.
func appendObject(canonical []byte, dec *jsontext.Decoder) (_ []byte, err error) {
	type span struct{ from, to int }
	members := make([]span, 0, 16)
	start := len(canonical)
	for dec.PeekKind() != '}' {
		from := len(canonical)
		for range 2 { // the name, then its value
			canonical, err = appendValue(canonical, dec)
			if err != nil {
				return nil, err
			}
		}
		members = append(members, span{from, len(canonical)})
	}
	slices.SortFunc(members, func(a, b span) int {
		return bytes.Compare(canonical[a.from:a.to], canonical[b.from:b.to])
	})
	h := sha256.New()
	for _, member := range members {
		h.Write(canonical[member.from:member.to])
	}
	_, err = dec.ReadToken()
	return h.Sum(append(canonical[:start], '{')), err
}

// Number returns the canonical spelling of a JSON number: its significant digits and a power of
// ten. Unlike RFC 8785 it never converts to a float, so it loses no digit.
func Number(literal string) string {
	mantissa, power := literal, int64(0)
	if i := strings.IndexAny(literal, "eE"); i >= 0 {
		var err error
		power, err = strconv.ParseInt(literal[i+1:], 10, 32)
		if err != nil {
			return literal
		}
		mantissa = literal[:i]
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	sign := mantissa[:len(mantissa)-len(unsigned)]
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	power += int64(len(digits) - len(significant) - len(fraction))
	return sign + significant + "e" + strconv.FormatInt(power, 10)
}
