package check

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// request identifies what a client was asked to do, so that a call can be matched with its sends.
// It leaves out the attempt, which the client may fill in, and the wait, which it counts down.
type request struct {
	client int
	op     history.Op
}

func requestOf(call *history.Call) request {
	r := request{call.Client, call.Op}
	r.op.Attempt, r.op.Wait = "", 0
	return r
}

// calls checks the client, because the other checks see only what it sent. A caller must get an
// answer that one of its sends got, and must not be told "not applied" if a send may have taken
// effect. The workload's operations are all valid, so none may be refused as invalid either.
func (j *judge) calls(r *Result) {
	// A request is large, so the maps are keyed by its hash.
	seed := maphash.MakeSeed()
	sendsOf, calls := make(map[uint64][]*history.Send, len(j.Sends)), make(map[uint64]int, len(j.Calls))
	for i := range j.Sends {
		send := &j.Sends[i]
		if send.Answer == nil && !j.mayRefuse(send) {
			r.fail("a valid operation was refused: %s", j.describe(send))
		}
		hash := maphash.Comparable(seed, requestOf(&send.Call))
		sendsOf[hash] = append(sendsOf[hash], send)
	}
	hashes := make([]uint64, len(j.Calls))
	for i := range j.Calls {
		hashes[i] = maphash.Comparable(seed, requestOf(&j.Calls[i]))
		calls[hashes[i]]++
	}

	for i := range j.Calls {
		call := &j.Calls[i]
		own := func(s *history.Send) bool {
			return call.Began <= s.Began && s.Began <= call.Ended && requestOf(call) == requestOf(&s.Call) &&
				(call.Op.Attempt == "" || call.Op.Attempt == s.Op.Attempt)
		}
		sends := sendsOf[hashes[i]]
		switch {
		case call.Answer != nil:
			if !slices.ContainsFunc(sends, func(s *history.Send) bool { return own(s) && s.Answer != nil && *s.Answer == *call.Answer }) {
				r.fail("a caller got an answer that none of its sends did: %s", j.Describe(call))
			}
		case !call.MayHaveApplied() && call.Op.Note != "" && calls[hashes[i]] == 1:
			// Only a unique request is checked, since otherwise a send might be another call's.
			if i := slices.IndexFunc(sends, func(s *history.Send) bool { return own(s) && s.MayHaveApplied() }); i >= 0 {
				r.fail("a caller was told that nothing was changed:\n%s\nbut had sent\n%s", j.Describe(call), j.describe(sends[i]))
			}
		}
	}
	r.summarize("%d calls ended for their callers as their sends did", len(j.Calls))
}

// mayRefuse reports whether a valid operation may get the error that this send got.
func (j *judge) mayRefuse(send *history.Send) bool {
	const noticed = 2 * time.Second // by which time a leader has heard that a disk has room again
	if send.Code == api.NoSpace {
		for _, f := range j.History.Faults { // They are in the order in which they began.
			// A leader may not hear of it until the faults that overlap this one have ended too.
			end := f.Ended
			for _, other := range j.History.Faults {
				if other.Began <= end {
					end = max(end, other.Ended)
				}
			}
			if f.Kind == history.FullDisk && f.Began <= send.Ended && send.Began <= end+noticed {
				return true
			}
		}
	}
	if send.Code == api.OverLimit { // The workload has a limit on its rate, which may refuse only a new record.
		return send.Op.Kind == history.Claim && send.Op.Token == 0 || send.Op.Kind == history.Mark || send.Op.Kind == history.Seal
	}
	return send.Code == api.Unavailable || send.Code == api.Overloaded || send.Code == api.TooLarge
}
