package conformance

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const (
	// waitLimit bounds the wait for anything that should happen at once. It is well under
	// [api.MaxWait], so that a test can tell a lookup that was woken from one that timed out.
	waitLimit = 20 * time.Second

	// soonestResend is the least time after which a call may have been sent twice. A resend follows
	// only an election or a client's timeout, and both take longer.
	soonestResend = 100 * time.Millisecond
)

// caller is one subtest's handle on the store. It puts operations in the subtest's namespace, and
// checks each answer for what must hold of every answer. It is not safe for concurrent use; to make
// concurrent calls, use [caller.start].
type caller struct {
	*testing.T
	target    Target
	namespace string
	now       time.Time // the store's time in the latest answer
	applied   time.Time // when the operation of the latest call to expect took effect
}

var namespaces atomic.Int64

func newCaller(t *testing.T, target Target) *caller {
	return &caller{T: t, target: target, namespace: fmt.Sprintf("conformance-%05d", namespaces.Add(1))}
}

// run runs a subtest in a new namespace.
func (c *caller) run(name string, test func(*caller)) {
	if !c.target.Flat {
		c.Run(name, func(t *testing.T) { test(newCaller(t, c.target)) })
		return
	}
	defer func(failedBefore bool) {
		if c.Failed() && !failedBefore {
			c.Log("the first failure is in:", name)
		}
	}(c.Failed())
	test(newCaller(c.T, c.target))
}

// sibling returns a caller in another namespace, whose name is this one's followed by suffix.
func (c *caller) sibling(suffix string) *caller {
	return &caller{T: c.T, target: c.target, namespace: c.namespace + suffix}
}

func (c *caller) store() *api.Store { return c.target.Store() }

// scoped returns op in the caller's namespace, unless it names another.
func (c *caller) scoped(op api.Op) api.Op { return replace(op, "Namespace", "", c.namespace) }

// replace returns a copy of op with the named field set to next, if op has that field and its value
// is old.
func replace[T comparable](op api.Op, field string, old, next T) api.Op {
	copied := reflect.New(reflect.TypeOf(op)).Elem()
	copied.Set(reflect.ValueOf(op))
	if f := copied.FieldByName(field); f.IsValid() && f.Interface() == any(old) {
		f.Set(reflect.ValueOf(next))
	}
	return copied.Interface().(api.Op)
}

// convert applies f to each item, and returns the results.
func convert[From, To any](items []From, f func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, f(item))
	}
	return converted
}

// nameOf returns the contract's name for op.
func nameOf(op api.Op) string { return strings.ToLower(reflect.TypeOf(op).Name()) }

// try executes op, which may fail.
func (c *caller) try(op api.Op) (api.Answer, error) {
	return c.store().Do(c.Context(), c.scoped(op))
}

// expect executes op, ends the subtest unless its outcome is want, and returns the answer's record.
func (c *caller) expect(want api.Outcome, op api.Op) api.Record {
	c.Helper()
	began := time.Now()
	answer, err := c.try(op)
	if err != nil {
		c.Fatalf("%s: %v", nameOf(op), err)
	}
	c.applied = answer.Now
	written := answer.Record.UpdatedAt
	if time.Since(began) >= soonestResend && written.After(c.now) && written.Before(answer.Now) {
		c.applied = written // The call was resent, and an earlier send made the change.
	}
	c.observe(op, answer)
	if answer.Outcome != want {
		c.Fatalf("%s: outcome %s, want %s; the record is %+v", nameOf(op), answer.Outcome, want, withoutResult(answer.Record))
	}
	return answer.Record
}

// observe checks what must hold of every answer. Answers must be observed in the order in which the
// store gave them.
func (c *caller) observe(op api.Op, answer api.Answer) {
	c.Helper()
	c.observeTime(nameOf(op), answer.Now)
	if len(answer.Record.Result) > 0 && !carriesResult(op, answer.Outcome) {
		c.Errorf("%s: %s carries a result", nameOf(op), answer.Outcome)
	}
	if answer.Record.Token > api.MaxToken {
		c.Errorf("%s: the token %d is not below 2^53", nameOf(op), answer.Record.Token)
	}
}

// observeTime checks that an answer or a page has a time, and that the time has not gone back.
func (c *caller) observeTime(call string, now time.Time) {
	c.Helper()
	if now.IsZero() || now.Before(c.now) {
		c.Errorf("%s: now went from %v to %v", call, c.now, now)
	}
	c.now = now
}

func carriesResult(op api.Op, outcome api.Outcome) bool {
	_, mark := op.(api.Mark)
	return outcome == api.Replay || outcome == api.OK || mark && outcome == api.Claimed
}

func withoutResult(r api.Record) api.Record {
	r.Result = nil
	return r
}

func (c *caller) lookup(key string) api.Record {
	c.Helper()
	return c.expect(api.OK, api.Lookup{Key: key})
}

func (c *caller) lookupStep(step string) api.Record {
	c.Helper()
	return c.expect(api.OK, api.Lookup{Step: step})
}

// absent returns what the store says of a key that has no record.
func (c *caller) absent(key string) api.Record {
	return api.Record{Namespace: c.namespace, Key: key, State: api.StateAbsent}
}

// absentStep returns what the store says of a step that leads to no record.
func (c *caller) absentStep() api.Record {
	return api.Record{Namespace: c.namespace, Step: step, State: api.StateAbsent}
}

// reply is the answer or the error of a call that ran in the background.
type reply struct {
	api.Answer
	err error
}

// start executes op in the background. The call is cancelled when the subtest ends.
func (c *caller) start(op api.Op) <-chan reply {
	replies := make(chan reply, 1)
	go func() {
		answer, err := c.try(op)
		replies <- reply{answer, err}
	}()
	return replies
}

// await returns the answer to a call that was started.
func (c *caller) await(replies <-chan reply) api.Answer {
	c.Helper()
	select {
	case r := <-replies:
		if r.err != nil {
			c.Fatal(r.err)
		}
		return r.Answer
	case <-time.After(waitLimit):
		c.Fatalf("no answer within %v", waitLimit)
		return api.Answer{}
	}
}

// until polls until done reports true. It ends the subtest if that takes longer than waitLimit.
func (c *caller) until(what string, done func() bool) {
	c.Helper()
	testkit.Eventually(c, what, done)
}

// untilState polls until key is in state.
func (c *caller) untilState(key string, state api.State) {
	c.Helper()
	c.until(fmt.Sprintf("%s is %s", key, state), func() bool { return c.lookup(key).State == state })
}

// advance moves the clock forward by d, and returns once the store has noticed.
func (c *caller) advance(d time.Duration) {
	c.Helper()
	now := func() time.Time {
		c.lookup("clock")
		return c.now
	}
	goal := now().Add(d)
	c.target.Advance(d)
	c.until("the store's clock has moved", func() bool { return !now().Before(goal) })
}

// equal checks that got is want. An empty slice equals a nil one.
func (c *caller) equal(what string, got, want any) {
	c.Helper()
	// Compare byte slices as strings, because cmp would visit each byte on its own, which is slow.
	asText := cmp.Transformer("text", func(b []byte) string { return string(b) })
	notBytes := func(p cmp.Path) bool { return p.Last().Type() != reflect.TypeFor[[]byte]() }
	if diff := cmp.Diff(want, got, asText, cmp.FilterPath(notBytes, cmpopts.EquateEmpty())); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// rises checks that a token is greater than an earlier one.
func (c *caller) rises(earlier, later api.Token) {
	c.Helper()
	if later <= earlier {
		c.Errorf("the token went from %d to %d, want it to rise", earlier, later)
	}
}

// failure returns err as the contract's error, which must have the given code.
func (c *caller) failure(err error, code api.Code) *api.Error {
	c.Helper()
	e, _ := errors.AsType[*api.Error](err)
	if e == nil || e.Code != code {
		c.Fatalf("got the error %v, want an *api.Error with the code %s", err, code)
	}
	return e
}

// refused checks that err has the given code, says that it had no effect, and mentions each of
// words.
func (c *caller) refused(err error, code api.Code, words ...string) {
	c.Helper()
	e := c.failure(err, code)
	c.equal("applied", e.Applied, api.AppliedNo)
	for _, word := range words {
		if !strings.Contains(e.Detail, word) {
			c.Errorf("the detail %q does not mention %q", e.Detail, word)
		}
	}
}
