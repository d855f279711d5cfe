package httpapi

import (
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
)

// MembersPath returns the path of an action on the members.
func MembersPath(action membership.Action) string {
	return strings.TrimSuffix("/v1/members/"+string(action), "/")
}

// Members is the reply to every request under /v1/members.
type Members struct {
	Members []api.Member `json:"members"`
}

// DecodeChange reads the body of a POST under /v1/members.
func DecodeChange(action membership.Action, body []byte) (membership.Change, *api.Error) {
	fields := []string{"name", "peer_address"}
	if action == membership.Remove {
		fields = fields[:1]
	}
	given := map[string]string{}
	err := eachField(body, string(action), fields, func(name, text string) *api.Error {
		given[name] = text
		return nil
	})
	return membership.Change{Action: action, Name: given["name"], PeerAddress: given["peer_address"]}, err
}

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

// DecodeProfileQuery returns for how long GET /debug/pprof/profile is to profile. The name and the
// default are those that `go tool pprof` expects.
func DecodeProfileQuery(query string) (time.Duration, *api.Error) {
	const usual, most = 30, 300
	values, invalid := decodeQuery(query, "profile", []string{"seconds"})
	if invalid != nil || !values.Has("seconds") {
		return usual * time.Second, invalid
	}
	seconds, err := strconv.Atoi(values.Get("seconds"))
	if err != nil || seconds < 1 || seconds > most {
		return 0, fault.Invalid("seconds: must be a whole number from 1 to %d", most)
	}
	return time.Duration(seconds) * time.Second, nil
}
