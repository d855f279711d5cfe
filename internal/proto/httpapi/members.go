package httpapi

import (
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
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
	change, fields := membership.Change{Action: action}, []string{"name", "peer_address"}
	if action == membership.Remove {
		fields = fields[:1]
	}
	members, err := bodyMembers(body)
	if err == nil {
		err = checkNames(members, string(action), fields)
	}
	for _, m := range members {
		switch {
		case err != nil || isNull(m):
		case m.Name == "name":
			change.Name, err = textOf(m)
		default:
			change.PeerAddress, err = textOf(m)
		}
	}
	return change, err
}
