// Package reconciler asks a program in any language what became of a key in doubt.
//
// The question is one JSON object, sent by POST to a URL or to a command's input, and so is the answer.
// Only a well-formed answer settles a key. An error, a timeout or nonsense leaves it in doubt.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/verdict"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// maxAnswerBytes leaves room for the largest result, with white space.
const maxAnswerBytes = 4 * api.MaxResultBytes

// Reconciler sends a question, and returns the answer.
type Reconciler func(ctx context.Context, question []byte) ([]byte, error)

type question struct {
	Namespace     string    `json:"namespace"`
	Key           string    `json:"key"`
	Step          string    `json:"step"`
	Note          string    `json:"note"`
	DownstreamKey string    `json:"downstream_key"`
	CreatedAt     time.Time `json:"created_at"`
	InDoubtSince  time.Time `json:"in_doubt_since"`
}

// Find is the function that [once.Reconcile] and [once.NewWorker] take.
type Find = func(context.Context, api.Record) (envelope.Given, error)

// Name returns a verdict as the protocol spells it.
func Name(v verdict.Verdict) string {
	if v == verdict.InDoubt {
		return unknown
	}
	return string(v)
}

const unknown = "unknown"

// Find asks about a record. It is a [Find].
func (r Reconciler) Find(ctx context.Context, record api.Record) (envelope.Given, error) {
	answer, err := r(ctx, httpapi.Marshal(question{
		Namespace: record.Namespace, Key: record.Key, Step: record.Step, Note: record.Note,
		CreatedAt: record.CreatedAt.UTC(), InDoubtSince: record.InDoubtSince.UTC(),
		DownstreamKey: once.Grant{Namespace: record.Namespace, Key: record.Key}.DownstreamKey(),
	}))
	if err != nil {
		return nil, err
	}
	said, result, err := parse(answer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the reconciler's answer is not valid: %w", err)
	case said == verdict.Done:
		return result, nil
	case said == verdict.Final:
		return result, once.Final(result.Failure())
	case said == verdict.NotRun:
		return nil, once.DidNotRun(errors.New("the reconciler says so"))
	}
	return nil, errors.New("the reconciler does not know")
}

// parse reads an answer. It refuses any member that it does not know, or a misspelt "result" would settle
// the key without one. Its errors go in notes and logs, so they quote nothing that may be a result.
func parse(text []byte) (said verdict.Verdict, result envelope.Given, _ error) {
	var answer struct {
		Verdict string         `json:"verdict"`
		Result  jsontext.Value `json:"result"`
	}
	err := json.Unmarshal(textfile.Decode(text), &answer, json.RejectUnknownMembers(true))
	if e, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return "", nil, fmt.Errorf(`%.40q is not a member; there are only "verdict" and "result"`, e.JSONPointer.LastToken())
	} else if err != nil {
		return "", nil, errors.New(`it must be one JSON object and nothing else, such as {"verdict":"unknown"}`)
	}
	if answer.Result != nil && answer.Result.Kind() != 'n' {
		result, _ = httpapi.Compact(answer.Result)
	}
	switch {
	case strings.EqualFold(strings.TrimSpace(answer.Verdict), unknown):
		return verdict.InDoubt, nil, nil
	case said.UnmarshalText([]byte(answer.Verdict)) != nil:
		return "", nil, fmt.Errorf("verdict: %.20q is not done, final, not_run or unknown", answer.Verdict)
	case said == verdict.NotRun && result != nil:
		return "", nil, errors.New("result: what did not run has none")
	}
	if _, err := result.Stored(said == verdict.Final); err != nil {
		return "", nil, fmt.Errorf("result: %w", err)
	}
	return said, result, result.CheckNotEmpty()
}

func readAnswer(from io.Reader) ([]byte, error) {
	answer, err := io.ReadAll(io.LimitReader(from, maxAnswerBytes+1))
	if len(answer) > maxAnswerBytes {
		return nil, fmt.Errorf("the answer is over the limit of %d bytes", maxAnswerBytes)
	}
	return answer, err
}
