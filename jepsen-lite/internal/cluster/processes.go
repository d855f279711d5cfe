package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/internal/testing/sim"
)

// OfProcesses returns a cluster whose nodes are processes of `onceward serve` on loopback. The
// binary must come from [Build].
func OfProcesses(cfg Config, binary string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "jepsen-lite-")
	if err != nil {
		return nil, err
	}
	specs, reservation, err := launch.Layout(launch.Config{Binary: binary, Dir: dir}, len(cfg.LogStores))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	c := &Cluster{Config: cfg, Network: sim.NewNetwork(0), Dial: new(net.Dialer).DialContext}
	relays := sim.NewRelays(c.Network)
	c.release = func() error { relays.Close(); return errors.Join(reservation.Close(), os.RemoveAll(dir)) }
	for i, spec := range specs {
		spec.Log = cfg.Log(spec.Name)
		spec.Flags = []string{"--snapshot-bytes", strconv.FormatInt(cfg.SnapshotBytes, 10), "--log-store", cfg.LogStores[i]}
		c.Nodes = append(c.Nodes, &Node{Name: spec.Name, Address: spec.Addr, PeerAddress: spec.PeerAddr, Computer: &computer{spec, c}})

		var routes []byte
		for _, to := range specs {
			relay, err := relays.Open(spec.Name, to.Name, to.PeerAddr)
			c.noteError(err)
			routes = fmt.Appendln(routes, to.PeerAddr, relay)
		}
		c.noteError(os.WriteFile(spec.Dir+faulthook.Routes, routes, 0o600))
	}
	return c, nil
}

// computer is this machine, as one node sees it through its fault hooks.
type computer struct {
	spec    launch.Spec
	cluster *Cluster
}

func (c *computer) Launch() (Process, error) {
	p, err := c.spec.Launch()
	return process{p, c.cluster}, err
}

func (c *computer) Erase() { c.cluster.noteError(os.RemoveAll(c.spec.Dir)) }

func (c *computer) SkewClock(offset time.Duration) (undo func()) {
	return c.setHook(faulthook.Clock, offset.String())
}

func (c *computer) StallDisk() (undo func()) { return c.setHook(faulthook.Stall, "") }

func (c *computer) CrashInInstall(stage faulthook.Stage, operations int) (undo func()) {
	return c.setHook(faulthook.Crash, fmt.Sprint(stage, operations))
}

// setHook writes the file, beside the node's directory, that turns on one of its fault hooks. The
// file is renamed into place so that the node never reads half of it.
func (c *computer) setHook(suffix, text string) (undo func()) {
	path := c.spec.Dir + suffix
	c.cluster.noteError(errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
	return func() {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			c.cluster.noteError(err)
		}
	}
}

type process struct {
	*launch.Process
	cluster *Cluster
}

func (p process) Pause() (undo func()) {
	setPaused := func(paused bool) {
		if err := p.SetPaused(paused); !errors.Is(err, os.ErrProcessDone) {
			p.cluster.noteError(err)
		}
	}
	setPaused(true)
	return func() { setPaused(false) }
}

func (p process) Wait() string {
	state := p.Process.Wait()
	output, err := p.Output()
	p.cluster.noteError(err)
	if strings.Contains(output, faulthook.CrashMessage) {
		return faulthook.CrashMessage
	}
	return fmt.Sprintf("%s: %.400s", state, launch.Excerpt(output, 1))
}

// Stop sends a real process SIGTERM, waits for it to end, and keeps its node down.
func (n *Node) Stop() (undo func()) {
	return n.takeDown(func(p Process) {
		// A process that has only just started may not yet handle the signal.
		if err := p.(process).Stop(); err != nil && !strings.Contains(err.Error(), "signal: terminated") {
			n.cluster.noteExit(err.Error())
		}
	})
}
