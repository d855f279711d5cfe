package sdktest

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/once"
)

const (
	consumerCommand = "queue-consumer"
	queueName       = "orders" // of the stream, its subject and its durable consumer
	queueWindow     = 8
)

// The test binary is also the consumer, so that the test can kill a real process.
func init() {
	if len(os.Args) == 6 && os.Args[1] == consumerCommand {
		log.Fatal(consumeQueue(os.Args[2], os.Args[3], os.Args[4], os.Args[5]))
	}
}

// consumeQueue ships the orders in the queue, until it fails or is killed.
func consumeQueue(brokerURL, storeAddr, warehouseURL, batchSize string) error {
	ctx := context.Background()
	size, err := strconv.Atoi(batchSize)
	if err != nil {
		return err
	}
	store, err := client.Dial([]string{storeAddr}, client.Options{})
	if err != nil {
		return err
	}
	broker, err := connectToBroker(brokerURL)
	if err != nil {
		return err
	}
	queue, err := broker.Consumer(ctx, queueName, queueName)
	if err != nil {
		return err
	}
	opOf := func(m jetstream.Msg) once.Op {
		return once.Op{Key: string(m.Data()), Lease: 2 * time.Second, Settle: 200 * time.Millisecond, Wait: -1}
	}
	ship := func(ctx context.Context, _ jetstream.Msg) (bool, error) {
		return askWarehouse(ctx, http.MethodPost, warehouseURL)
	}
	find := func(ctx context.Context, _ api.Record) (bool, error) {
		return askWarehouse(ctx, http.MethodGet, warehouseURL)
	}
	for {
		fetched, err := queue.Fetch(size, jetstream.FetchMaxWait(200*time.Millisecond))
		if err != nil {
			return err
		}
		var batch []jetstream.Msg
		for m := range fetched.Messages() {
			batch = append(batch, m)
		}
		for m, outcome := range once.DoEach(ctx, store, batch, queueWindow, opOf, ship, once.Reconcile(find)) {
			if outcome.Err == nil {
				err = m.Ack()
			} else {
				log.Print(outcome.Err)
				err = m.NakWithDelay(100 * time.Millisecond)
			}
			if err != nil {
				return err
			}
		}
	}
}

func connectToBroker(url string) (jetstream.JetStream, error) {
	conn, err := nats.Connect(url, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// askWarehouse ships the grant's order with a POST, or looks for its shipment with a GET.
func askWarehouse(ctx context.Context, method, warehouseURL string) (bool, error) {
	grant, _ := once.GrantFrom(ctx)
	query := url.Values{"order": {grant.Key}, "token": {fmt.Sprint(grant.Token)}, "pid": {fmt.Sprint(os.Getpid())}}
	request, err := http.NewRequestWithContext(ctx, method, warehouseURL+"?"+query.Encode(), nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return true, nil
	case http.StatusNotFound:
		return false, once.DidNotRun(errors.New("no such shipment"))
	}
	return false, errors.New(response.Status)
}
