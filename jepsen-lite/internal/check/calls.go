package check

import (
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// calls checks the client: what it tells its caller must be what its sends came
// to. A call is tied to its sends by its note, so those without one are left out.
func (j *judge) calls(r *Result) {
	sendsOf := map[string][]*history.Send{}
	for i := range j.Sends {
		send := &j.Sends[i]
		if send.Answer == nil && send.Code != api.Unavailable && send.Code != api.Overloaded && send.Code != api.TooLarge {
			r.fail("a valid operation was refused: %s", j.describe(send))
		}
		if send.Op.Note != "" {
			sendsOf[send.Op.Note] = append(sendsOf[send.Op.Note], send)
		}
	}
	checked := 0
	for i := range j.Calls {
		call := &j.Calls[i]
		if call.Op.Note == "" {
			continue
		}
		checked++
		// A call that is repeated has the same note, and sends at another time.
		sends := slices.DeleteFunc(slices.Clone(sendsOf[call.Op.Note]), func(s *history.Send) bool {
			return s.Began < call.Began || s.Began > call.Ended
		})
		gave := func(s *history.Send) bool { return s.Answer != nil && *s.Answer == *call.Answer }
		applied := slices.IndexFunc(sends, (*history.Send).MayHaveApplied)
		if call.Answer != nil && !slices.ContainsFunc(sends, gave) {
			r.fail("a caller got an answer that none of its sends did: %s", j.Describe(call))
		} else if !call.MayHaveApplied() && applied >= 0 && len(sends) == len(sendsOf[call.Op.Note]) {
			r.fail("a caller was told that nothing was changed:\n%s\nbut had sent\n%s", j.Describe(call), j.describe(sends[applied]))
		}
	}
	r.summarize("%d writes ended for their callers as their sends did", checked)
}
