package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/report"
)

// simulatorLog gets the simulator's stack traces, if it crashes or its time stops.
const simulatorLog = "simulator.log"

func newSim() *cobra.Command {
	o := newOptions(true)
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Do the same in a simulation, with power losses, full disks and days of time",
		Long: `Run the whole cluster in one process, on a simulated network, simulated disks and a fake clock.
The callers and the checks are those of a real run. The seed decides the faults, but Go's scheduler
decides the rest, so a run cannot be replayed exactly. It leaves its history and logs instead.`,
		Example: `  go run ./jepsen-lite sim
  go run ./jepsen-lite sim --seed 7 --faults power-loss,partition --duration 2m`,
		Args: cobra.NoArgs,
		RunE: o.runOnce,
	}
	o.registerCluster(cmd.Flags(), "3", "1")
	o.registerRunning(cmd.Flags(), time.Minute)
	return cmd
}

// simulate has the simulator perform and judge the run. If the simulator dies, the run has failed,
// since a node may have panicked.
func (o *options) simulate(ctx context.Context, binary string, out io.Writer) (*report.Report, error) {
	order, err := json.Marshal(o.Order, history.JSONOptions)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, string(order))
	// Simulated time moves only when every goroutine waits, so a second processor gains nothing. The
	// history is nearly all of the heap, and it only grows, so collecting it often would be a waste.
	cmd.Stdout, cmd.Stderr, cmd.Env = out, &stderr, append([]string{"GOMAXPROCS=1", "GOGC=300"}, os.Environ()...)
	err = cmd.Run()
	r := &report.Report{Simulated: true, Seed: o.Seed, Nodes: o.Nodes}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		log := filepath.Join(o.Out, simulatorLog)
		cause, _, _ := strings.Cut(stderr.String(), "\n")
		r.Checks = []check.Result{{Name: check.Decided, Violations: 1, Examples: []string{fmt.Sprintf("the simulator ended (%v): %s\nsee %s", err, cause, log)}}}
		return r, errors.Join(os.WriteFile(log, stderr.Bytes(), 0o666), r.Save(o.Out))
	}
	saved, err := os.ReadFile(filepath.Join(o.Out, report.JSONFile))
	if err != nil {
		return nil, err
	}
	return r, json.Unmarshal(saved, r)
}
