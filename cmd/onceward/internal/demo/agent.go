package demo

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

const price = 4200

// direct uses no proxy and no keep-alive. With a reused connection, net/http could resend a request
// by itself, and the demo would not see that.
var direct = &http.Transport{DisableKeepAlives: true}

// pay asks the bank at url to make a charge.
func pay(ctx context.Context, via http.RoundTripper, url string, c charge) (charge, error) {
	body, err := json.Marshal(c)
	if err != nil {
		return charge{}, err
	}
	return call[charge](ctx, via, http.MethodPost, url+"/charges", body)
}

func call[T any](ctx context.Context, via http.RoundTripper, method, url string, body []byte) (reply T, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	resp, err := (&http.Client{Transport: via, Timeout: time.Minute}).Do(request)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("the bank answered %s", resp.Status)
	}
	err = json.UnmarshalRead(resp.Body, &reply)
	return reply, err
}
