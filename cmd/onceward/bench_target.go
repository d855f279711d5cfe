package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/raftfsm"
)

// benchTarget holds the flags that say which store to measure.
type benchTarget struct {
	storeFlags
	local    bool
	logStore raftfsm.LogStore
	scratch  string
}

// benchStore describes the store that was measured, for the output.
type benchStore struct {
	Target   string   `json:"target"` // embedded, local or remote
	Dir      string   `json:"dir,omitempty"`
	Addrs    []string `json:"addrs,omitempty"`
	LogStore string   `json:"log_store,omitempty"`
	scratch  bool
}

func (t *benchTarget) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&t.local, "local", false, "measure three nodes, as processes on this machine")
	logStoreVar(cmd, &t.logStore)
	// The default is not the system's temporary directory, because that may be in memory, where a
	// sync costs nothing.
	flags.StringVar(&t.scratch, "scratch", ".", "make the scratch directory in `DIR`, on the disk to be measured")
	dirVar(cmd, &t.data, "measure the embedded store in `DIR`, and keep it")
	flags.StringArrayVar(&t.addrs, "addr", nil, "measure the running store at `A,B,C`")
	t.credentials.register(flags)
	clusterVar(flags, &t.cluster, "with --addr or --data, refuse a store whose id is not `ID`")
	timeoutVar(flags, &t.timeout, "timeout", api.DefaultTimeout, "fail if a call takes this long")
	_ = cmd.MarkFlagDirname("scratch")
}

// use runs measure on the target, and removes whatever it had to set up.
func (t *benchTarget) use(cmd *cobra.Command, measure func(*api.Store, benchStore) error) error {
	flags := cmd.Flags()
	existing := envflag.OnCommandLine(flags, "addr") || envflag.OnCommandLine(flags, "data")
	switch {
	case envflag.OnCommandLine(flags, "log-store") && !t.local:
		return errors.New("--log-store is for the nodes of --local")
	case envflag.OnCommandLine(flags, "cluster") && !existing:
		return errors.New("--cluster needs --addr or --data")
	case envflag.OnCommandLine(flags, "scratch") && existing:
		return errors.New("--scratch has no use with --addr or --data")
	}
	defer context.AfterFunc(cmd.Context(), func() {
		fmt.Fprintln(cmd.ErrOrStderr(), "\nonceward: cleaning up; a second signal ends that, and may leave open records")
	})()
	if existing {
		return t.useExisting(cmd, measure)
	}
	// The variables probably name a store that is in real use, which must not be put under full
	// load by accident.
	for _, flag := range []string{"addr", "data"} {
		if flags.Changed(flag) {
			fmt.Fprintf(cmd.ErrOrStderr(), "onceward: bench ignores %s; give --%s to put that store under load\n", envflag.Variable(flag), flag)
		}
	}
	return failed(t.useScratch(cmd.Context(), measure))
}

func (t *benchTarget) useExisting(cmd *cobra.Command, measure func(*api.Store, benchStore) error) error {
	where := benchStore{Target: "remote", Addrs: splitList(t.addrs)}
	if t.data != "" {
		where = benchStore{Target: "embedded", Dir: t.data}
	}
	// If the directory were shared, we might measure calls to another process instead.
	t.exclusive = true
	return t.storeFlags.use(cmd, true, func(store *api.Store) error { return failed(measure(store, where)) })
}

func (t *benchTarget) useScratch(ctx context.Context, measure func(*api.Store, benchStore) error) (err error) {
	parent, err := filepath.Abs(t.scratch)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "onceward-bench-")
	if err != nil {
		return fmt.Errorf("make a scratch directory: %w; choose another place with --scratch", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if t.local {
		return t.useLocal(ctx, dir, measure)
	}
	store, err := engine.Open(dir, engine.Options{Timeout: t.timeout})
	if err != nil {
		return err
	}
	return errors.Join(measure(store, benchStore{Target: "embedded", Dir: dir, scratch: true}), store.Close())
}

func (t *benchTarget) useLocal(ctx context.Context, dir string, measure func(*api.Store, benchStore) error) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	flags := []string{"--timeout", t.timeout.String()}
	if t.logStore != "" {
		flags = append(flags, "--log-store", string(t.logStore))
	}
	cluster, err := launch.StartCluster(ctx, launch.Config{Binary: self, Dir: dir, Flags: flags})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	// Values from the environment are meant for another store.
	t.cluster, t.credentials = "", credentialFlags{}
	store, err := t.dial(cluster.Addrs...)
	if err != nil {
		return err
	}
	defer store.Close()
	return measure(store, benchStore{Target: "local", Dir: dir, Addrs: cluster.Addrs, LogStore: string(t.logStore), scratch: true})
}

func (p benchStore) title() string {
	switch {
	case p.Target == "remote":
		return "the store at " + strings.Join(p.Addrs, ",")
	case p.Target == "embedded":
		return "an embedded store"
	case p.LogStore != "":
		return "three local nodes on the " + p.LogStore + " log"
	}
	return "three local nodes"
}
