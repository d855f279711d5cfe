package oncehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/engine"
)

func routes(store *api.Store) (http.Handler, error) {
	guard, err := oncehttp.New(store, oncehttp.Options{
		Namespace: "payments",
		Scope:     accountOf, // checks the credentials, and returns the account's id
		Step: func(r *http.Request) (string, error) {
			return r.PathValue("order") + "/pay", nil
		},
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{order}/pay", guard.Wrap(http.HandlerFunc(pay)))
	return mux, nil
}

func pay(w http.ResponseWriter, r *http.Request) {
	grant, _ := once.GrantFrom(r.Context())
	id, err := chargeCard(r.Context(), grant.DownstreamKey(), r.PathValue("order"))
	switch {
	case errors.Is(err, ErrDeclined): // replayed; another card may pay the order
		http.Error(w, "declined", http.StatusPaymentRequired)
	case errors.Is(err, ErrNotSent): // a retry runs
		oncehttp.Report(w, oncehttp.NotRun)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	case err != nil: // in doubt; a retry gets a 409
		http.Error(w, "the payment's outcome is unknown", http.StatusBadGateway)
	default:
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintln(w, id)
	}
}

// A payment endpoint charges an order once, even if the retry has another key.
func Example_paymentEndpoint() {
	dir, _ := os.MkdirTemp("", "onceward")
	defer os.RemoveAll(dir)
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	handler, err := routes(store)
	if err != nil {
		panic(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	client := &http.Client{Transport: &oncehttp.Transport{}}
	for range 2 {
		request, _ := http.NewRequest(http.MethodPost, server.URL+"/orders/7/pay", nil)
		request.Header.Set("Authorization", "Bearer alice")
		resp, err := client.Do(request)
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		fmt.Printf("%s, replayed: %q, %s", resp.Status, resp.Header.Get(oncehttp.ReplayedHeader), body)
	}
	// Output:
	// charging order 7
	// 201 Created, replayed: "", ch_1
	// 201 Created, replayed: "true", ch_1
}

var (
	ErrDeclined = errors.New("the card was declined")
	ErrNotSent  = errors.New("the processor refused the connection")
)

func accountOf(r *http.Request) (string, error) {
	if r.Header.Get("Authorization") != "Bearer alice" {
		return "", errors.New("its token is not valid")
	}
	return "acct_1", nil
}

var chargeCard = func(_ context.Context, _, order string) (id string, _ error) {
	fmt.Println("charging order", order)
	return "ch_1", nil
}
