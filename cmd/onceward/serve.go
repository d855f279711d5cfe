package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/shared"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/raftfsm"
)

type serve struct {
	data     string
	listen   string
	peers    []string
	logLevel slog.Level
	node     raftfsm.Options
}

// clusterFlags mean nothing without --peers.
var clusterFlags = []string{"name", "peer-listen", "election-timeout", "snapshot-bytes", "log-store"}

func newServe() *cobra.Command {
	var s serve
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node, alone or in a cluster",
		Long: `Run one node, alone or in a cluster.

For a cluster, give every node the same --peers, and its own --name and --data. Start
them in any order; the cluster forms once all are up.

SIGTERM or Ctrl-C finishes the calls in flight and hands leadership over.`,
		Example: `  onceward serve
  onceward serve --name n1 --peers n1=10.0.0.1:7401,n2=10.0.0.2:7401,n3=10.0.0.3:7401 --listen 10.0.0.1:7400`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              s.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	dirVar(cmd, &s.data, "onceward-data", "keep the data in `DIR`")
	flags.StringVar(&s.listen, "listen", defaultAddress, "serve the HTTP API on `HOST:PORT`")
	flags.StringVar(&s.node.Name, "name", "", "this node's `NAME` in --peers")
	flags.StringArrayVar(&s.peers, "peers", nil, "every member's peer port, as `NAME=HOST:PORT,...`")
	flags.StringVar(&s.node.Listen, "peer-listen", "", "bind the peer port to `HOST:PORT` (default this node's in --peers)")
	timeoutVar(flags, &s.node.Timeout, "timeout", api.DefaultTimeout, "give up on a request after this long")
	timeoutVar(flags, &s.node.ElectionTimeout, "election-timeout", raftfsm.DefaultElectionTimeout, "replace a leader that is silent for this long")
	flags.Int64Var(&s.node.SnapshotBytes, "snapshot-bytes", raftfsm.DefaultSnapshotBytes, "take a snapshot after `N` bytes of log")
	logStoreVar(cmd, &s.node.LogStore)
	logLevelVar(flags, &s.logLevel, slog.LevelInfo)
	return cmd
}

// logStoreFlag is a log store's name, in any case.
type logStoreFlag raftfsm.LogStore

func (f *logStoreFlag) Type() string   { return "name" }
func (f *logStoreFlag) String() string { return string(*f) }

func (f *logStoreFlag) Set(text string) error {
	store := raftfsm.LogStore(strings.ToLower(strings.TrimSpace(text)))
	if store != raftfsm.Bolt && store != raftfsm.Pebble {
		return errors.New("must be bolt or pebble")
	}
	*f = logStoreFlag(store)
	return nil
}

func logStoreVar(cmd *cobra.Command, into *raftfsm.LogStore) {
	cmd.Flags().Var((*logStoreFlag)(into), "log-store", "keep a new node's Raft log in `NAME`: bolt (the default), or pebble, which is faster")
	names := []string{string(raftfsm.Bolt), string(raftfsm.Pebble)}
	_ = cmd.RegisterFlagCompletionFunc("log-store", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (s *serve) run(cmd *cobra.Command, _ []string) (err error) {
	if s.node.Peers, err = parsePeers(s.peers); err != nil {
		return err
	}
	if err := s.checkMode(cmd); err != nil {
		return err
	}
	listener, err := listen(s.listen)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	log := newLogger(cmd, s.logLevel)
	store, err := s.open(listener, log, stop)
	if err != nil {
		return failed(errors.Join(err, listener.Close()))
	}
	unshare := func() {}
	if len(s.node.Peers) == 0 {
		unshare = shared.Listen(s.data, store, log).Close
	}
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
		log.Warn("the API has no authentication: whoever can reach it can read and change every record", "address", addr.String())
	}
	fmt.Fprintf(cmd.OutOrStdout(), "onceward is listening on %s, with its data in %s\n", listener.Addr(), printable(s.data))
	err = host(ctx, listener, store, log)
	unshare()
	return failed(errors.Join(err, store.Close()))
}

// checkMode refuses half a cluster's flags. To run alone by mistake is to grant
// keys that the cluster knows.
func (s *serve) checkMode(cmd *cobra.Command) error {
	if cmd.Flags().Changed("peers") {
		if s.node.Name == "" {
			return errors.New("--peers needs --name, to say which of them this node is")
		}
		if len(s.node.Peers) == 0 {
			return errors.New("--peers: must not be empty")
		}
		return nil
	}
	for _, flag := range clusterFlags {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for a node of a cluster, and needs --peers", flag)
		}
	}
	return nil
}

func (s *serve) open(listener net.Listener, log *slog.Logger, onFailure func(error)) (*api.Store, error) {
	if len(s.node.Peers) == 0 {
		return engine.Open(s.data, engine.Options{Timeout: s.node.Timeout, Logger: log, OnFailure: onFailure})
	}
	s.node.ClientAddress = listener.Addr().String()
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
		peerHost, _, _ := net.SplitHostPort(s.node.Peers[s.node.Name])
		s.node.ClientAddress = net.JoinHostPort(peerHost, strconv.Itoa(addr.Port))
	}
	s.node.Logger, s.node.OnFailure = log, onFailure
	return raftfsm.Open(s.data, s.node)
}

func parsePeers(values []string) (map[string]string, error) {
	peers := map[string]string{}
	for _, item := range splitList(values) {
		name, address, ok := strings.Cut(item, "=")
		if !ok || name == "" || address == "" {
			return nil, fmt.Errorf("--peers: %q must be NAME=HOST:PORT with no spaces, such as n1=10.0.0.1:7401", item)
		}
		if _, twice := peers[name]; twice {
			return nil, fmt.Errorf("--peers: %q is there twice", name)
		}
		peers[name] = address
	}
	return peers, nil
}
