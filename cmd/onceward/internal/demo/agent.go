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

func pay(ctx context.Context, via http.RoundTripper, bank string, c charge) (made charge, err error) {
	body, err := json.Marshal(c)
	if err != nil {
		return made, err
	}
	err = call(ctx, via, http.MethodPost, bank+"/charges", body, &made)
	return made, err
}

func chargesUnder(ctx context.Context, bank, reference string) (found []charge, err error) {
	err = call(ctx, direct, http.MethodGet, bank+"/charges?reference="+reference, nil, &found)
	return found, err
}

func call(ctx context.Context, via http.RoundTripper, method, url string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := (&http.Client{Transport: via, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the bank answered %s", resp.Status)
	}
	return json.UnmarshalRead(resp.Body, reply)
}
