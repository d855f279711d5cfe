package remote

import (
	"slices"

	"github.com/onceward/onceward/api"
)

// restoreResends corrects the results of separate calls that shared a request.
//
// A node grants a key and attempt once in a batch, and refuses the repeats. But
// between separate calls a repeat is a resend: a follower can have both a call
// and its resend in its queue. The resend is the one that somebody still waits
// for, so it gets the grant too, as it would have in a request of its own.
func restoreResends(ops []api.Op, results []api.Result) {
	type call struct {
		namespace, attempt string
		token              api.Token
		whenRepeated       api.Outcome // What the node answers to a repeat of this kind.
	}
	if !slices.ContainsFunc(results, func(r api.Result) bool { return r.Outcome == api.InProgress || r.Outcome == api.Replay }) {
		return
	}
	granted := map[call]bool{}
	for i, op := range ops {
		r := &results[i]
		var c call
		switch op := op.(type) {
		case api.Claim:
			c = call{op.Namespace, op.Attempt, r.Record.Token, api.InProgress}
		case api.Mark:
			c = call{op.Namespace, op.Attempt, r.Record.Token, api.Replay}
		default:
			continue
		}
		if r.Outcome == api.Claimed {
			granted[c] = true
		} else if r.Outcome == c.whenRepeated && granted[c] {
			r.Outcome = api.Claimed
		}
	}
}
