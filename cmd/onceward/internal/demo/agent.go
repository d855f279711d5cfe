package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const price = 4200

// direct has no proxy and keeps no connection, so it resends nothing itself.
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
	return json.NewDecoder(resp.Body).Decode(reply)
}
