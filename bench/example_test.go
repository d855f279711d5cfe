package bench_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/onceward/onceward/bench"
	"github.com/onceward/onceward/engine"
)

func ExampleRun() {
	dir, err := os.MkdirTemp("", "example-") // for real figures, on the disk that you will use
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := engine.Open(dir, engine.Options{Timeout: time.Minute}) // or client.Dial
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	result, err := bench.Run(context.Background(), store, bench.Options{
		Workload: bench.Cycle, Rate: 500, Duration: 100 * time.Millisecond,
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Count+result.Missed, result.Unit, "were due")
	log.Printf("%.0f a second, p99 %s", result.PerSecond, result.P99)
	// Output: 50 cycles were due
}
