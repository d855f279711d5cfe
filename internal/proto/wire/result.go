package wire

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/clock"
)

// EncodeResults returns results as a [Results]. If the requests that they answer are given, it does
// not repeat a result that its request has sent.
func EncodeResults(results []api.Result, requests []Request) []byte {
	size, asSent := 0, make([]bool, len(results))
	for i := range results {
		r := &results[i].Record
		size += RecordSize(r)
		if asSent[i] = requests != nil && len(r.Result) > 0 && bytes.Equal(r.Result, Flatten(requests[i].Op).Result); asSent[i] {
			size -= len(r.Result)
		}
	}
	buf := make([]byte, 0, size)
	var result Result
	var record Record
	for i := range results {
		if r := &results[i]; r.Err != nil {
			result = Result{Error: &Error{Code: string(r.Err.Code), Applied: string(r.Err.Applied), Detail: r.Err.Detail}}
		} else {
			record.set(&r.Record)
			result = Result{Outcome: string(r.Outcome), Record: &record, Now: int64(clock.Of(r.Now)), ResultAsSent: asSent[i]}
			if asSent[i] {
				record.Result = nil
			}
		}
		buf = appendElement(buf, &result)
	}
	return buf
}

// DecodeResults reads a [Results], and fails unless it holds one result for each of ops. A result
// that was not repeated shares the memory of its operation, and nothing shares that of buf.
func DecodeResults(buf []byte, ops []api.Op) ([]api.Result, error) {
	count := len(ops)
	results := make([]api.Result, 0, count)
	var result Result
	var record Record
	for len(buf) > 0 && len(results) <= count {
		number, kind, size := protowire.ConsumeField(buf)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		if number == listField && kind == protowire.BytesType {
			record, result = Record{}, Result{Record: &record}
			if err := result.UnmarshalVT(payload(buf)); err != nil {
				return nil, err
			}
			if result.ResultAsSent && len(results) < count {
				record.Result = Flatten(ops[len(results)]).Result
			}
			results = append(results, result.api())
		}
		buf = buf[size:]
	}
	if len(results) != count {
		return nil, fmt.Errorf("expected %d results", count)
	}
	return results, nil
}

func (r *Result) api() api.Result {
	if e := r.Error; e != nil {
		return api.Result{Err: &api.Error{Code: api.Code(e.Code), Applied: api.Applied(e.Applied), Detail: e.Detail}}
	}
	return api.Result{Answer: api.Answer{Outcome: api.Outcome(r.Outcome), Record: r.Record.api(), Now: clock.Time(r.Now).UTC()}}
}

func (r *Record) set(from *api.Record) {
	*r = Record{
		Namespace:   from.Namespace,
		Key:         from.Key,
		State:       string(from.State),
		Fingerprint: from.Fingerprint,
		Step:        from.Step,
		Token:       uint64(from.Token),
		Attempts:    int64(from.Attempts),
		Note:        from.Note,
		Result:      from.Result,
		Redacted:    from.Redacted,
		Traceparent: from.Traceparent,
		Ttl:         from.TTL.Microseconds(),
		CreatedAt:   int64(clock.Of(from.CreatedAt)),
		UpdatedAt:   int64(clock.Of(from.UpdatedAt)),
		LeaseUntil:  int64(clock.Of(from.LeaseUntil)),
		ExpiresAt:   int64(clock.Of(from.ExpiresAt)),

		InDoubtSince: int64(clock.Of(from.InDoubtSince)),
		QuietSince:   int64(clock.Of(from.QuietSince)),
	}
}

func (r *Record) api() api.Record {
	return api.Record{
		Namespace:   r.GetNamespace(),
		Key:         r.GetKey(),
		State:       api.State(r.GetState()),
		Fingerprint: r.GetFingerprint(),
		Step:        r.GetStep(),
		Token:       api.Token(r.GetToken()),
		Attempts:    int(r.GetAttempts()),
		Note:        r.GetNote(),
		Result:      r.GetResult(),
		Redacted:    r.GetRedacted(),
		Traceparent: r.GetTraceparent(),
		TTL:         fromMicros(r.GetTtl()),
		CreatedAt:   clock.Time(r.GetCreatedAt()).UTC(),
		UpdatedAt:   clock.Time(r.GetUpdatedAt()).UTC(),
		LeaseUntil:  clock.Time(r.GetLeaseUntil()).UTC(),
		ExpiresAt:   clock.Time(r.GetExpiresAt()).UTC(),

		InDoubtSince: clock.Time(r.GetInDoubtSince()).UTC(),
		QuietSince:   clock.Time(r.GetQuietSince()).UTC(),
	}
}
