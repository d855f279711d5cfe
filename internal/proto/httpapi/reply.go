package httpapi

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/secret"
)

// Record is the JSON form of an [api.Record].
type Record struct {
	Namespace    string         `json:"namespace"`
	Key          string         `json:"key,omitempty"`
	State        api.State      `json:"state"`
	Fingerprint  string         `json:"fingerprint,omitempty"`
	Step         string         `json:"step,omitempty"`
	Token        api.Token      `json:"token,omitempty"`
	Attempts     int            `json:"attempts,omitempty"`
	Note         string         `json:"note,omitempty"`
	Result       jsontext.Value `json:"result,omitempty"`
	ResultBase64 []byte         `json:"result_base64,omitzero"`
	Redacted     bool           `json:"redacted,omitempty"`
	TTL          jsonDuration   `json:"ttl,omitempty"`
	CreatedAt    jsonTime       `json:"created_at,omitzero"`
	UpdatedAt    jsonTime       `json:"updated_at,omitzero"`
	LeaseUntil   jsonTime       `json:"lease_until,omitzero"`
	ExpiresAt    jsonTime       `json:"expires_at,omitzero"`
	InDoubtSince jsonTime       `json:"in_doubt_since,omitzero"`
	QuietSince   jsonTime       `json:"quiet_since,omitzero"`
	Traceparent  string         `json:"traceparent,omitempty"`
}

// RecordOf returns the JSON form of r, without its result.
func RecordOf(r api.Record) Record {
	return Record{
		Namespace:   r.Namespace,
		Key:         r.Key,
		State:       r.State,
		Fingerprint: r.Fingerprint,
		Step:        r.Step,
		Token:       r.Token,
		Attempts:    r.Attempts,
		Note:        r.Note,
		Redacted:    r.Redacted,
		Traceparent: r.Traceparent,
		TTL:         jsonDuration(r.TTL),
		CreatedAt:   jsonTime(r.CreatedAt),
		UpdatedAt:   jsonTime(r.UpdatedAt),
		LeaseUntil:  jsonTime(r.LeaseUntil),
		ExpiresAt:   jsonTime(r.ExpiresAt),

		InDoubtSince: jsonTime(r.InDoubtSince),
		QuietSince:   jsonTime(r.QuietSince),
	}
}

func (r Record) api() api.Record {
	return api.Record{
		Namespace:   r.Namespace,
		Key:         r.Key,
		State:       r.State,
		Fingerprint: r.Fingerprint,
		Step:        r.Step,
		Token:       r.Token,
		Attempts:    r.Attempts,
		Note:        r.Note,
		Redacted:    r.Redacted,
		Traceparent: r.Traceparent,
		Result:      append([]byte(r.Result), r.ResultBase64...), // At most one of them is set.
		TTL:         time.Duration(r.TTL),
		CreatedAt:   time.Time(r.CreatedAt),
		UpdatedAt:   time.Time(r.UpdatedAt),
		LeaseUntil:  time.Time(r.LeaseUntil),
		ExpiresAt:   time.Time(r.ExpiresAt),

		InDoubtSince: time.Time(r.InDoubtSince),
		QuietSince:   time.Time(r.QuietSince),
	}
}

// Answer is the JSON form of an [api.Answer].
type Answer struct {
	Outcome api.Outcome `json:"outcome"`
	Record  Record      `json:"record"`
	Now     jsonTime    `json:"now"`
}

// AnswerOf returns the JSON form of a.
func AnswerOf(a api.Answer) Answer {
	record := RecordOf(a.Record)
	switch result := a.Record.Result; {
	case !hasResult(a):
	case embeddable(result):
		record.Result = result
	case len(result) == 0:
		record.ResultBase64 = []byte{} // Unlike nil, this is written, as "".
	default:
		record.ResultBase64 = result
	}
	return Answer{a.Outcome, record, jsonTime(a.Now)}
}

// hasResult reports whether a carries a result, even one of zero bytes.
func hasResult(a api.Answer) bool {
	return a.Record.State == api.StateCommitted && !a.Record.Redacted && (a.Outcome == api.OK || a.Outcome == api.Replay || a.Outcome == api.Claimed)
}

// API returns the answer that a stands for.
func (a Answer) API() api.Answer {
	return api.Answer{Outcome: a.Outcome, Record: a.Record.api(), Now: time.Time(a.Now)}
}

// Problem is the JSON form of an [api.Error]. It follows RFC 9457.
type Problem struct {
	Title   string      `json:"title"`
	Status  int         `json:"status"`
	Code    api.Code    `json:"code"`
	Applied api.Applied `json:"applied"`
	Detail  string      `json:"detail"`
}

// ProblemOf returns the JSON form of err, under the status of its code. Its detail may repeat
// a part of the request, and callers log it, so secrets are hidden.
func ProblemOf(err *api.Error) Problem {
	return Problem{Code: err.Code, Applied: err.Applied, Detail: secret.Hide(err.Detail)}.Under(codeStatus(err.Code))
}

// Under returns p with another HTTP status.
func (p Problem) Under(status int) Problem {
	p.Title, p.Status = http.StatusText(status), status
	return p
}

// API returns the error that p stands for.
func (p Problem) API() *api.Error {
	err := &api.Error{Code: p.Code, Applied: api.AppliedUnknown, Detail: p.Detail}
	if p.Applied == api.AppliedNo {
		err.Applied = api.AppliedNo
	}
	return err
}

// Result is the answer or the error of one operation in a batch.
type Result struct {
	*Answer
	Error *Problem `json:"error,omitempty"`
}

// Results is the reply to a batch.
type Results struct {
	Results []Result `json:"results"`
}
