package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/raftfsm"
)

// process is a simulated [cluster.Process]: a node and its HTTP API, as `onceward serve` runs them.
type process struct {
	sim.Process
	computer *computer
	log      *os.File

	ending sync.Once
	ended  chan struct{}
	why    string
}

func newProcess(c *computer, log *os.File) *process {
	return &process{Process: c.Start(), computer: c, log: log, ended: make(chan struct{})}
}

func (p *process) run() {
	listener, opts := p.Listen(clientPort), p.computer.opts
	var failed atomic.Bool
	exit := func(err error) {
		failed.Store(true)
		p.end(err.Error(), p.computer.Kill)
	}
	opts.Env, opts.Listener, opts.Logger, opts.OnFailure = p.Env, p.Listen(peerPort), slog.New(slog.NewTextHandler(p.log, nil)), exit
	store, err := raftfsm.Open("/data", opts)
	if err != nil {
		exit(err)
		return
	}
	// Serve returns once the process has been cut off. Closing the node then only frees its memory.
	_ = http.Serve(listener, server.New(store, server.Options{Insecure: true, Streams: true}))
	// If a write has failed, Pebble would never finish closing, and would hold a lock that stops
	// simulated time. So a node that has failed is left as it is, and any other is given room to close.
	<-p.ended // The computer has moved on to a copy of the disk.
	if !failed.Load() {
		p.Env.FS.(*sim.Disk).SetFree(sim.DiskBytes)
		_ = store.Close()
	}
}

// end calls cutOff, unless the process has ended already.
func (p *process) end(why string, cutOff func()) {
	p.ending.Do(func() {
		cutOff()
		fmt.Fprintln(p.log, "the process has ended:", why)
		_ = p.log.Close() // Whatever it logs from now on never happened.
		p.why = why
		close(p.ended)
	})
}

func (p *process) Kill() { p.end("it was killed", p.computer.Kill) }

// Pause comes as near to SIGSTOP as one process can: the node's disk and its network stand still.
// Its timers go on, but Raft's main loop soon waits for the disk.
func (p *process) Pause() (undo func()) {
	resumeNetwork := p.computer.network.Harm(sim.Harm{Links: sim.LinksOf(p.computer.Name), Hold: true})
	resumeDisk := p.computer.StallDisk()
	return func() { resumeNetwork(); resumeDisk() }
}

func (p *process) Wait() string {
	<-p.ended
	return p.why
}
