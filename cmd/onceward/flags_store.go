package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/shareddir"
	"github.com/onceward/onceward/cmd/onceward/internal/storedir"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/disk/datadir"
)

const defaultAddress = "127.0.0.1:7400"

// storeFlags say which store a command uses, and whether the command prints JSON.
type storeFlags struct {
	addrs   []string
	data    string
	cluster string
	timeout time.Duration
	json    bool

	credentials credentialFlags

	// These apply only to a store in a directory.
	exclusive bool // Do not share the directory with other commands.
	minFree   int64
	logger    *slog.Logger
	onFailure func(error)
	metrics   prometheus.Registerer
}

func (s *storeFlags) register(cmd *cobra.Command, timeout time.Duration) {
	s.registerStore(cmd, timeout, "give up after this long")
	jsonVar(cmd, &s.json)
}

const storeTimeoutUsage = "give up on a call to the store after this long"

// registerStore registers every flag but --json.
func (s *storeFlags) registerStore(cmd *cobra.Command, timeout time.Duration, timeoutUsage string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&s.addrs, "addr", []string{defaultAddress}, "the addresses of the store's nodes, as `A,B,C`")
	s.credentials.register(flags)
	dirVar(cmd, &s.data, "use the store in `DIR`, with no server")
	minFreeVar(flags, &s.minFree, "with --data, ")
	clusterVar(flags, &s.cluster, "refuse any store but the one with this `ID`")
	timeoutVar(flags, &s.timeout, "timeout", timeout, timeoutUsage)
}

// use opens the store, calls f and closes the store. Unless mayCreate is set, a directory must
// already hold a store. Otherwise a mistyped path would look like a store in which nothing ever
// ran.
func (s *storeFlags) use(cmd *cobra.Command, mayCreate bool, f func(*api.Store) error) error {
	store, err := s.open(cmd, mayCreate)
	if err != nil {
		return err
	}
	err = f(store)
	// Every answer was durable before it was given, so a failure to close does not change the
	// command's outcome.
	if err := store.Close(); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "onceward: on closing:", display.Message(err.Error()))
	}
	return err
}

func (s *storeFlags) open(cmd *cobra.Command, mayCreate bool) (*api.Store, error) {
	switch {
	case !cmd.Flags().Changed("data"):
		return s.dial(splitList(s.addrs)...)
	case s.data == "":
		return nil, errors.New("--data: must not be empty")
	case !mayCreate && !datadir.Exists(s.data):
		return nil, cmp.Or(envflag.CheckNames(cmd.Flags()), failed(fmt.Errorf("there is no store in %s; check the path", s.data)))
	}
	isNew, err := storedir.Check(cmd.Flags(), s.data, s.cluster)
	if err != nil {
		return nil, failed(err)
	}
	store, err := s.openDir(cmd.Context())
	if err != nil {
		return nil, failed(err)
	}
	// The directory may have been replaced while this command waited for its owner.
	id := store.Admin().Identity().Cluster
	if err := storedir.CheckCluster(s.data, id, s.cluster); err != nil {
		return nil, failed(errors.Join(err, store.Close()))
	}
	switch {
	case !isNew:
	case s.logger != nil && s.logger.Enabled(cmd.Context(), slog.LevelWarn):
		s.logger.Warn(storedir.NewStoreNotice, "data", display.AbsPath(s.data), "cluster", id)
	default:
		fmt.Fprintf(cmd.ErrOrStderr(), "onceward: %s: %s; --cluster %s refuses any other\n", display.Printable(display.AbsPath(s.data)), storedir.NewStoreNotice, id)
	}
	return store, nil
}

func (s *storeFlags) openDir(ctx context.Context) (*api.Store, error) {
	opts := engine.Options{Timeout: s.timeout, MinFreeBytes: s.minFree, Logger: s.logger, OnFailure: s.onFailure, Metrics: s.metrics}
	if s.exclusive {
		return engine.Open(s.data, opts)
	}
	return shareddir.Open(ctx, s.data, opts)
}

func (s *storeFlags) dial(addrs ...string) (*api.Store, error) {
	opts := client.Options{Timeout: s.timeout, Cluster: s.cluster}
	if err := s.credentials.apply(&opts); err != nil {
		return nil, err
	}
	return client.Dial(addrs, opts)
}
