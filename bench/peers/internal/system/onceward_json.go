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
	"github.com/onceward/onceward/internal/proto/wire"
)

// idleConnections exceeds the number of callers, so that no caller has to connect twice.
const idleConnections = 1024

// jsonClient calls onceward as a program without its Go client would. It sends one request to the
// leader for each operation.
//
// It encodes and sends with the standard library, on purpose: the cost of net/http and encoding/json
// is part of what is measured.
type jsonClient struct {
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
	in.Store = oncewardStore{jsonClient{client, "http://" + leader + "/v1/"}.do}
	return nil
}

// do sends op as one request. It gives each claim and mark an attempt, as docs/http.md advises.
func (s jsonClient) do(ctx context.Context, op api.Op) (api.Answer, error) {
	f := wire.Flatten(op)
	fields := jsonRequest{Key: f.Key, Token: Token(f.Token), Result: f.Result}
	if f.Kind == wire.Op_CLAIM || f.Kind == wire.Op_MARK {
		fields.Attempt = rand.Text()
	}
	answer, err := s.post(ctx, f.Kind.Name(), fields)
	r := answer.Record
	return api.Answer{Outcome: answer.Outcome, Record: api.Record{State: r.State, Token: api.Token(r.Token), Result: r.Result}}, err
}

func (s jsonClient) post(ctx context.Context, op string, fields jsonRequest) (answer jsonAnswer, err error) {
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
