package check

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// These limit how far the time in an answer may lie outside the interval in which the harness sent
// the request and got the reply.
const (
	// A clock that is ahead expires keys early, so this allows only for the drift of the host's
	// clock.
	maxLead = 100 * time.Millisecond

	// A lookup's time may be 250 ms old, and a new leader's may be behind by a probe's round trip.
	maxLag = 2 * time.Second
)

// reading is a token or a time that the store produced at some moment between from and by.
type reading struct {
	value    int64
	from, by history.Moment
	send     *history.Send // the send whose answer showed the value
}

// findDecreases calls found for each reading that is lower than one which certainly came before it.
// Readings whose intervals overlap are not compared, since their order is unknown.
func findDecreases(readings []reading, found func(earlier, later reading)) {
	ended := slices.SortedFunc(slices.Values(readings), func(a, b reading) int { return cmp.Compare(a.by, b.by) })
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Compare(a.from, b.from) })
	var highest reading
	for _, r := range readings {
		for ; len(ended) > 0 && ended[0].by < r.from; ended = ended[1:] {
			if ended[0].value > highest.value {
				highest = ended[0]
			}
		}
		if r.value < highest.value {
			found(highest, r)
		}
	}
}

// tokens checks, across all the groups of a namespace, that each token is granted to one attempt on
// one key, and is greater than every token that was known before that attempt was first sent.
func (j *judge) tokens(r *Result) {
	firstSent := map[string]history.Moment{} // by attempt
	for i := range j.Sends {
		send := &j.Sends[i]
		if first, ok := firstSent[send.Op.Attempt]; !ok || send.Began < first {
			firstSent[send.Op.Attempt] = send.Began
		}
	}
	grants := map[string]map[api.Token]reading{} // by namespace
	for _, send := range j.answered {
		record := &send.Answer.Record
		if send.Answer.Outcome != api.Claimed {
			continue
		}
		if grants[record.Namespace] == nil {
			grants[record.Namespace] = map[api.Token]reading{}
		}
		other, again := grants[record.Namespace][record.Token]
		switch {
		case record.Token == 0 || record.Token >= 1<<53:
			r.fail("a token is out of range: %s", j.describe(send))
		case !again:
			grants[record.Namespace][record.Token] = reading{int64(record.Token), firstSent[send.Op.Attempt], send.Ended, send}
			j.Grants++
		case other.send.Op.Attempt != send.Op.Attempt || other.send.Answer.Record.Key != record.Key:
			r.fail("one token was granted twice:\n%s\n%s", j.describe(other.send), j.describe(send))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(grants)) {
		findDecreases(slices.Collect(maps.Values(grants[namespace])), func(earlier, later reading) {
			r.fail("a token fell:\n%s\n%s", j.describe(earlier.send), j.describe(later.send))
		})
	}
	r.summarize("%d grants have tokens that only rise", j.Grants)
}

// time checks that the store's time never decreases and stays close to the harness's, whatever the
// nodes' wall clocks say. The model checks deadlines against the store's time, so together they
// rule out both an early expiry and a late one.
func (j *judge) time(r *Result) {
	readings := map[string][]reading{} // by namespace
	var mostLead, mostLag time.Duration
	for _, send := range j.answered {
		now := send.Answer.Now
		readings[send.Op.Namespace] = append(readings[send.Op.Namespace], reading{int64(now), send.Began, send.Ended, send})
		lead, lag := now.Sub(j.StoreTime(send.Ended)), j.StoreTime(send.Began).Sub(now)
		mostLead, mostLag = max(mostLead, lead), max(mostLag, lag)
		if lead > maxLead {
			r.fail("the store's time was %s ahead: %s", lead, j.describe(send))
		} else if lag > maxLag {
			r.fail("the store's time was %s behind: %s", lag, j.describe(send))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(readings)) {
		findDecreases(readings[namespace], func(earlier, later reading) {
			r.fail("the store's time fell:\n%s\n%s", j.describe(earlier.send), j.describe(later.send))
		})
	}
	j.MostLead, j.MostLag = mostLead.Seconds(), mostLag.Seconds()
	r.summarize("it only rises, and was at most %s ahead of the harness's and %s behind", history.Seconds(mostLead), history.Seconds(mostLag))
}
