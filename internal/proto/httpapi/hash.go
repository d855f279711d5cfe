package httpapi

import (
	"strconv"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// HashPath returns the path and query that ask for the hash at an index.
func HashPath(index uint64) string { return "/v1/hash?index=" + strconv.FormatUint(index, 10) }

// DecodeHashQuery returns the index in the query of GET /v1/hash, or zero.
func DecodeHashQuery(query string) (uint64, *api.Error) {
	values, invalid := decodeQuery(query, "hash", []string{"index"})
	if invalid != nil || !values.Has("index") {
		return 0, invalid
	}
	index, err := strconv.ParseUint(values.Get("index"), 10, 64)
	if err != nil {
		return 0, fault.Invalid("index: must be a whole number, such as an applied_index from /v1/status")
	}
	return index, nil
}
