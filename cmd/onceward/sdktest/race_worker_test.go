package sdktest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/once"
)

const raceCommand = "race-worker"

// The test binary is also the worker in Go, so that the test can kill a real process.
func init() {
	if len(os.Args) == 6 && os.Args[1] == raceCommand {
		first, _ := strconv.Atoi(os.Args[4])
		count, _ := strconv.Atoi(os.Args[5])
		payAll(os.Args[2], os.Args[3], first, count)
		os.Exit(0)
	}
}

type transfer struct {
	Number int   `json:"transfer"`
	Cents  int64 `json:"cents"`
}

func payAll(addresses, bank string, first, count int) {
	store, err := client.Dial(strings.Split(addresses, ","), client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ask := func(ctx context.Context, method, invoice string) (found *transfer, _ error) {
		grant, _ := once.GrantFrom(ctx)
		request, _ := http.NewRequestWithContext(ctx, method, bank+"?"+url.Values{"invoice": {invoice}, "reference": {grant.DownstreamKey()}}.Encode(), nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if err = json.NewDecoder(response.Body).Decode(&found); err == nil && found == nil {
			err = once.DidNotRun(errors.New("no such transfer"))
		}
		return found, err
	}
	opOf := func(invoice string) once.Op {
		return once.Op{
			Namespace: "billing", Key: rand.Text(), Step: invoice + "/pay", Lease: 2 * time.Second, Settle: 500 * time.Millisecond, Wait: -1,
			Input: map[string]any{"invoice": invoice, "cents": raceCents, "rate": 1},
		}
	}
	pay := func(ctx context.Context, invoice string) (*transfer, error) {
		return ask(ctx, http.MethodPost, invoice)
	}
	find := once.Reconcile(func(ctx context.Context, _ api.Record) (*transfer, error) { return ask(ctx, http.MethodGet, "") })

	var left []string
	for i := range count {
		left = append(left, fmt.Sprint("café-", (first+i)%count))
	}
	for ; len(left) > 0; time.Sleep(100 * time.Millisecond) {
		invoices := left
		left = nil
		for invoice, outcome := range once.DoEach(context.Background(), store, invoices, 4, opOf, pay, find) {
			if outcome.Err != nil {
				left = append(left, invoice)
			} else {
				fmt.Println("paid", invoice, outcome.Value.Number, outcome.Value.Cents)
			}
		}
	}
}
