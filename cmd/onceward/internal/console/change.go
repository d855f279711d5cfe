package console

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/cmd/onceward/internal/resolve"
	"github.com/onceward/onceward/internal/proto/fault"
)

// maxReasonBytes leaves room for a label in a line of a note, so that no reason is cut.
const maxReasonBytes = 900

// ticket names a record as a page showed it, so that a change is refused if the record has moved on since.
type ticket struct {
	Namespace, Key string
	Token          api.Token
	UpdatedAt      time.Time
	Recent         bool // A request of its holder's may still be on its way.
}

// ticketOf returns opaque text, because a form would change the line breaks in a key.
func ticketOf(r api.Record, now time.Time) (string, error) {
	data, err := json.Marshal(ticket{r.Namespace, r.Key, r.Token, r.UpdatedAt, now.Sub(r.QuietSince) < once.DefaultSettle})
	return base64.RawURLEncoding.EncodeToString(data), err
}

// change is the confirmation, and once that has been given, the report.
type change struct {
	action
	Form    url.Values
	Rows    []row
	Mistake string // what the operator must correct in the form
	Applied bool
	Unsure  bool // An earlier confirmation got no answer, and may have taken effect.
	Kin     kin
	Good    int // how many rows can be changed, or have been
}

type row struct {
	ticket
	Already bool // It is as the change would leave it.
	Refusal string
}

func (c *console) change(r *http.Request, _ *snapshot) (any, error) {
	name, tickets := r.Form.Get("action"), r.Form["ticket"]
	ch := &change{action: actions[name], Form: r.Form, Unsure: r.Form.Has("unsure"), Rows: make([]row, len(tickets))}
	switch {
	case len(tickets) == 0:
		return nil, fault.Invalid("no key is selected; go back, and select at least one")
	case ch.Button == "" || len(tickets) > pageSize || !ch.Settles && len(tickets) > 1:
		return nil, fault.Invalid("the form is not one of the console's")
	}
	for i, text := range tickets {
		data, err := base64.RawURLEncoding.DecodeString(text)
		if err != nil || json.Unmarshal(data, &ch.Rows[i].ticket) != nil {
			return nil, fault.Invalid("the form is not one of the console's")
		}
	}

	reason, confirmed := field(r, "reason"), r.Form.Has("confirm")
	decisions, err := ch.decisions(name, reason, field(r, "result"), r.Form.Has("raw"))
	switch {
	case err != nil:
		ch.Mistake = err.Error()
	case confirmed && ch.Reason && reason == "":
		ch.Mistake = "Give a reason, for whoever reads the history."
	case len(reason) > maxReasonBytes:
		ch.Mistake = fmt.Sprintf("The reason has %d bytes, and the limit is %d.", len(reason), maxReasonBytes)
	}
	if ch.Result && r.Form.Has("raw") {
		ch.Retry = ch.rawRetry
	}
	ch.Applied = confirmed && ch.Mistake == ""
	ctx := context.WithoutCancel(r.Context())
	if ch.Settles {
		err = c.settle(ctx, ch, decisions)
	} else {
		err = c.amend(ctx, ch, name, reason)
	}
	if err != nil && confirmed { // The form comes back as it was typed, and it is safe to send again.
		ch.Applied, ch.Good, ch.Mistake = false, len(ch.Rows), "Nothing was changed"
		if ch.Unsure = ch.Unsure || fault.From(err).Applied != api.AppliedNo; ch.Unsure {
			ch.Mistake = "The change may have been made, and it is safe to confirm again"
		}
		ch.Mistake += ". The store's client says: " + fault.From(err).Detail
		return ch, nil
	}
	return ch, err
}

// decisions returns a decision for each row. It does so even with an error about the result, so that the page can
// still say which keys have changed.
func (ch *change) decisions(name, reason, result string, raw bool) (all []resolve.Decision, err error) {
	if !ch.Settles {
		return nil, nil
	}
	given := resolve.Defaults{Ran: new(name != "did_not_run"), Failed: name == "failed", Raw: raw, Note: reason}
	if result = strings.ReplaceAll(result, "\r\n", "\n"); result != "" && len(ch.Rows) == 1 {
		if given.Result = []byte(result); !raw {
			given.Result, err = resolve.ResultOf(given.Result)
		}
	}
	var d resolve.Decision
	switch {
	case err != nil:
		err = errors.New("the result starts like JSON, but is not; correct it, or put it in double quotes to store it as text")
	case raw && given.Failed && given.Result == nil:
		err = errors.New("such a caller knows a failure only by its result; give one, for one key at a time")
	default:
		d, err = given.Decide(ch.Rows[0].Key, fmt.Sprint(uint64(ch.Rows[0].Token)))
	}
	for _, row := range ch.Rows {
		d.Namespace, d.Key, d.Token, d.UpdatedAt = row.Namespace, row.Key, row.Token, row.UpdatedAt
		all = append(all, d)
	}
	return all, err
}

func (c *console) settle(ctx context.Context, ch *change, decisions []resolve.Decision) error {
	act := resolve.Check
	if ch.Applied {
		act = resolve.Settle
	}
	reports, err := act(ctx, c.store, decisions)
	for i, report := range reports {
		row := &ch.Rows[i]
		switch report.Outcome {
		case resolve.Committed, resolve.Released, resolve.Already:
			row.Already = report.Outcome == resolve.Already
			ch.Good++
		case resolve.Unknown:
			err = fault.Unknown("%s", report.Reason)
		default:
			row.Refusal = report.Reason
		}
	}
	return err
}

// amend reopens or redacts one key.
func (c *console) amend(ctx context.Context, ch *change, name, reason string) error {
	row := &ch.Rows[0]
	answer, err := c.store.Lookup(ctx, api.Lookup{Namespace: row.Namespace, Key: row.Key})
	if err != nil {
		return err
	}
	r := answer.Record
	if ch.Kin, err = c.kinOf(ctx, r); err != nil {
		return err
	}
	var op api.Op = api.Reopen{Namespace: row.Namespace, Key: row.Key, Token: row.Token, Note: reason}
	row.Already = r.State == api.StateReleased && r.Token == row.Token
	if name == "redact" {
		op, row.Already, ch.Kin = api.Redact{Namespace: row.Namespace, Key: row.Key}, false, kin{}
	} else if ch.Kin != (kin{}) {
		ch.Retry = "The result is dropped, but whether a retry runs the effect depends on another key."
	}
	good := row.Already || r.Token == row.Token && r.UpdatedAt.Equal(row.UpdatedAt)
	if good && ch.Applied && !row.Already {
		if answer, err = c.store.Do(ctx, op); err != nil {
			return err
		}
		good = answer.Outcome == api.OK
	}
	if good {
		ch.Good = 1
	} else {
		row.Refusal = "it has changed since it was shown; look again"
	}
	return nil
}
