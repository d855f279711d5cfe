package system

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/onceward/onceward/api"
)

// idleConnections exceeds the number of callers, so that no caller has to connect twice.
const idleConnections = 1024

// jsonStore calls onceward as a program without its Go client would. It sends one request to the
// leader for each operation.
//
// It uses only the standard library, on purpose: the cost of net/http and encoding/json is part of
// what is measured.
type jsonStore struct {
	client *http.Client
	base   string
}

type jsonRequest struct {
	Key     string          `json:"key"`
	Attempt string          `json:"attempt,omitempty"`
	Token   Token           `json:"token,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

type jsonAnswer struct {
	Outcome api.Outcome `json:"outcome"`
	Record  struct {
		State  api.State       `json:"state"`
		Token  Token           `json:"token"`
		Result json.RawMessage `json:"result"`
	} `json:"record"`
}

func dialJSON(in *Instance, _ []string, leader string) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: idleConnections}}
	in.onClose(func() error { client.CloseIdleConnections(); return nil })
	in.Store = jsonStore{client, "http://" + leader + "/v1/"}
	return nil
}

func (s jsonStore) Claim(ctx context.Context, key string) (Token, error) {
	answer, err := s.post(ctx, "claim", jsonRequest{Key: key, Attempt: rand.Text()})
	if err != nil {
		return 0, err
	}
	return answer.Record.Token, granted(answer.Outcome, api.Claimed)
}

func (s jsonStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	answer, err := s.post(ctx, "commit", jsonRequest{Key: key, Token: token, Result: result})
	if err != nil {
		return err
	}
	return granted(answer.Outcome, api.OK)
}

func (s jsonStore) Mark(ctx context.Context, key string, result []byte) error {
	answer, err := s.post(ctx, "mark", jsonRequest{Key: key, Attempt: rand.Text(), Result: result})
	if err != nil {
		return err
	}
	return granted(answer.Outcome, api.Claimed)
}

func (s jsonStore) Lookup(ctx context.Context, key string) ([]byte, error) {
	answer, err := s.post(ctx, "lookup", jsonRequest{Key: key})
	if err != nil {
		return nil, err
	}
	return answer.Record.Result, committed(answer.Record.State)
}

func (s jsonStore) post(ctx context.Context, op string, fields jsonRequest) (answer jsonAnswer, err error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.base+op, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return answer, err
	}
	if json.Unmarshal(body, &answer) != nil || answer.Outcome == "" {
		return answer, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	return answer, nil
}
