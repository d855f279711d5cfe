package fingerprint

import (
	"crypto/sha256"
	"net/url"
	"slices"
	"strings"
)

type field struct{ name, value string }

// Form digests a URL-encoded form or query, ignoring how it is escaped and the order of its names.
// A form that does not parse is digested as [Bytes].
func Form(encoded string) Digest {
	// Size the slice up front. Growing it by append would allocate five times its final size.
	fields := make([]field, 0, min(strings.Count(encoded, "&")+1, (len(encoded)+1)/2))
	for pair := range strings.SplitSeq(encoded, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return Bytes([]byte(encoded))
		}
		fields = append(fields, field{name, value})
	}
	return digestFields('F', fields)
}

// digestFields digests fields, sorted by name. Fields that make up one list keep their order. Those
// are fields with the same name, and fields such as item[][id] and item[][size] whose names are the
// same up to "[]".
func digestFields(tag byte, fields []field) Digest {
	slices.SortStableFunc(fields, func(a, b field) int {
		listA, _, _ := strings.Cut(a.name, "[]")
		listB, _, _ := strings.Cut(b.name, "[]")
		return strings.Compare(listA, listB)
	})
	canonical := []byte{tag}
	for _, f := range fields {
		canonical = appendText(appendText(canonical, '&', f.name), '=', f.value)
	}
	return sha256.Sum256(canonical)
}
