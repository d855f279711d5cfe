package system

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/api"
)

// oncewardStore is onceward, reached through do: either [api.Store.Do] or plain HTTP requests.
type oncewardStore struct {
	do func(context.Context, api.Op) (api.Answer, error)
}

func (s oncewardStore) Claim(ctx context.Context, key string) (Token, error) {
	answer, err := s.do(ctx, api.Claim{Key: key})
	if err != nil {
		return 0, err
	}
	return Token(answer.Record.Token), granted(answer.Outcome, api.Claimed)
}

func (s oncewardStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	answer, err := s.do(ctx, api.Commit{Key: key, Token: api.Token(token), Result: result})
	if err != nil {
		return err
	}
	return granted(answer.Outcome, api.OK)
}

func (s oncewardStore) Mark(ctx context.Context, key string, result []byte) error {
	answer, err := s.do(ctx, api.Mark{Key: key, Result: result})
	if err != nil {
		return err
	}
	return granted(answer.Outcome, api.Claimed)
}

func (s oncewardStore) Lookup(ctx context.Context, key string) ([]byte, error) {
	answer, err := s.do(ctx, api.Lookup{Key: key})
	if err != nil {
		return nil, err
	}
	return answer.Record.Result, committed(answer.Record.State)
}

func granted(got, want api.Outcome) error {
	if got != want {
		return fmt.Errorf("%w: %s", errRefused, got)
	}
	return nil
}

func committed(state api.State) error {
	switch state {
	case api.StateCommitted:
		return nil
	case api.StateAbsent:
		return errAbsent
	default:
		return fmt.Errorf("the record is %q, not committed", state)
	}
}
