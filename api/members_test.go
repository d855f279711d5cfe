package api_test

import (
	"context"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
)

// forgetful has removed n3 on a send whose reply was lost, and refuses every resend.
type forgetful struct{ api.Backend }

func (forgetful) ChangeMembers(_ context.Context, change membership.Change) ([]api.Member, error) {
	if change.Action == membership.Remove {
		return nil, &api.Error{Code: api.Invalid, Applied: api.AppliedUnknown}
	}
	return []api.Member{{Name: "n1"}, {Name: "n2"}}, nil
}

func TestARemovalWhoseReplyWasLostHasSucceededIfTheMemberIsGone(t *testing.T) {
	admin := api.NewStore(forgetful{}, api.StoreOptions{}).Admin()
	for name, gone := range map[string]bool{"n3": true, "n2": false} {
		if _, err := admin.RemoveMember(t.Context(), name); (err == nil) != gone {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
