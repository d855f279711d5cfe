package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/onceward/onceward/api"
)

var errAnswerLost = errors.New("an answer was lost")

// ledger is one caller, and all that it has been told. Nobody else uses its keys.
type ledger struct {
	name      string
	rng       *rand.Rand
	maxResult int

	records []api.Record // as last answered; the caller is working on the last
	unheard *api.Record  // what became of that one, in an answer that came after the loss
	latest  highWater
}

// highWater holds the highest time and token seen, neither of which may ever go back.
type highWater struct {
	token api.Token
	now   time.Time
}

func (h *highWater) raise(token api.Token, now time.Time) {
	h.token = max(h.token, token)
	if now.After(h.now) {
		h.now = now
	}
}

// work makes calls until the power is lost. floor holds what had been seen before the previous
// loss.
func (l *ledger) work(ctx context.Context, store *api.Store, floor highWater, lost func() bool) error {
	for !lost() {
		op, want := l.next()
		answer, err := store.Do(ctx, op)
		switch {
		case err != nil || answer.Outcome != want:
			return errors.Join(fmt.Errorf("%T: got %q, want %s", op, answer.Outcome, want), err)
		case want == api.Claimed && answer.Record.Token <= floor.token:
			return fmt.Errorf("%w: the token %d was granted after %d", errAnswerLost, answer.Record.Token, floor.token)
		case lost():
			l.unheard = &answer.Record
		default:
			l.note(answer)
		}
	}
	return nil
}

func (l *ledger) note(answer api.Answer) {
	l.records[len(l.records)-1], l.unheard = answer.Record, nil
	l.latest.raise(answer.Record.Token, answer.Now)
}

// next returns a write that must succeed, on the last key or on a new one.
func (l *ledger) next() (api.Op, api.Outcome) {
	n := len(l.records)
	if n == 0 || l.records[n-1].State == api.StateCommitted || l.records[n-1].State == api.StateSealed || l.rng.IntN(8) == 0 {
		l.records = append(l.records, api.Record{Namespace: "default", Key: fmt.Sprint(l.name, "/", n), State: api.StateAbsent})
	}
	r := l.records[len(l.records)-1]
	result := bytes.Repeat([]byte(r.Key), 1+l.rng.IntN(l.maxResult/len(r.Key)))
	switch held, choice := r.State == api.StatePending, l.rng.IntN(6); {
	case choice == 0:
		return api.Seal{Key: r.Key, Token: r.Token}, api.OK
	case held && choice < 3:
		return api.Release{Key: r.Key, Token: r.Token}, api.OK
	case held:
		return api.Commit{Key: r.Key, Token: r.Token, Result: result}, api.OK
	case choice < 3:
		return api.Mark{Key: r.Key, Step: r.Key, Result: result}, api.Claimed
	default:
		return api.Claim{Key: r.Key, Step: r.Key, Lease: time.Hour}, api.Claimed
	}
}

// audit checks that every record is as it was answered. The one call that the
// loss cut short may have taken effect too, but only as a whole.
func (l *ledger) audit(ctx context.Context, store *api.Store, floor highWater, lost func() bool) error {
	for i, want := range l.records {
		answer, err := store.Lookup(ctx, api.Lookup{Key: want.Key})
		got, last := answer.Record, i == len(l.records)-1
		switch {
		case err != nil:
			return err
		case !reflect.DeepEqual(got, want) && (!last || !reflect.DeepEqual(&got, l.unheard)):
			return fmt.Errorf("%w: %s was %s, and is %s", errAnswerLost, want.Key, describe(want), describe(got))
		case answer.Now.Before(floor.now):
			return fmt.Errorf("%w: the time was %s, and is %s", errAnswerLost, floor.now, answer.Now)
		case last && !lost():
			l.note(answer)
		}
	}
	return nil
}

func describe(r api.Record) string {
	return fmt.Sprintf("%s with the token %d and a result of %d bytes", r.State, r.Token, len(r.Result))
}
