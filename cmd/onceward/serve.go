package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/cmd/onceward/internal/shareddir"
	"github.com/onceward/onceward/cmd/onceward/internal/storedir"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/raftfsm"
)

type serveCommand struct {
	data    string
	cluster string
	port    portFlags
	peers   []string
	log     logFlags
	node    raftfsm.Options
	api     server.Options

	accessFile string
	peerCert   certs.Files
}

// peerFlags are the flags that have no meaning without --peers.
var peerFlags = []string{"name", "no-bootstrap", "peer-listen", "peer-ca", "peer-cert", "peer-key", "election-timeout", "snapshot-bytes", "log-store"}

func newServe() *cobra.Command {
	var s serveCommand
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node, alone or in a cluster",
		Long: `Run one node, alone or in a cluster.

Without --data, the data is in $XDG_STATE_HOME/onceward, or else in ~/.local/state/onceward
(on macOS, ~/Library/Application Support/onceward). A missing or empty directory becomes a new
store, which knows of nothing that ran before. Once the store exists, give its id as --cluster,
so that a volume that failed to mount is refused.

For a cluster, give every node the same --peers, and its own --name and --data. Start
them in any order; the cluster forms once all are up.

To listen beyond loopback, a node needs TLS and access tokens. The commands certs and access make
the files for those, and the node reloads the files when they change.

SIGTERM or Ctrl-C finishes the calls in flight and hands leadership over.`,
		Example: `  onceward serve
  onceward serve --name n1 --data /var/lib/onceward --listen 10.0.0.1:7400 \
    --peers n1=10.0.0.1:7401,n2=10.0.0.2:7401,n3=10.0.0.3:7401 \
    --tls-cert n1.crt --tls-key n1.key --peer-ca ca.crt --access-file access.json`,
		Args: cobra.NoArgs,
		RunE: s.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	dirVar(cmd, &s.data, "keep the data in `DIR` (default the user's state directory)")
	clusterVar(flags, &s.cluster, "refuse a directory that does not hold the store with this `ID`")
	s.port.register(flags, defaultAddress, "serve the HTTP API on `HOST:PORT`")
	flags.Lookup("insecure").Usage += ", and serve other users without tokens"
	flags.StringVar(&s.accessFile, "access-file", "", "require an access token that is listed in `FILE`")
	flags.StringVar(&s.node.Name, "name", "", "this node's `NAME` in --peers")
	flags.StringArrayVar(&s.peers, "peers", nil, "every member's peer port, as `NAME=HOST:PORT,...`")
	flags.BoolVar(&s.node.NoBootstrap, "no-bootstrap", false, "never start an empty cluster; an empty node waits to join one")
	flags.StringVar(&s.node.Listen, "peer-listen", "", "bind the peer port to `HOST:PORT` (default this node's in --peers)")
	flags.StringVar(&s.peerCert.CA, "peer-ca", "", "use mutual TLS between nodes, and accept as a peer anyone with a certificate from the CA in `FILE`")
	flags.StringVar(&s.peerCert.Cert, "peer-cert", "", "show other nodes the certificate in `FILE` (default --tls-cert)")
	flags.StringVar(&s.peerCert.Key, "peer-key", "", "the key `FILE` for --peer-cert")
	minFreeVar(flags, &s.node.MinFreeBytes, "")
	timeoutVar(flags, &s.node.Timeout, "timeout", api.DefaultTimeout, "give up on a request after this long, which a long --election-timeout raises")
	timeoutVar(flags, &s.node.ElectionTimeout, "election-timeout", raftfsm.DefaultElectionTimeout, "replace a leader that is silent for this long; at least twice the round trip between nodes")
	s.node.SnapshotBytes = raftfsm.DefaultSnapshotBytes
	sizeVar(flags, &s.node.SnapshotBytes, "snapshot-bytes", "take a snapshot after `SIZE` of log")
	logStoreVar(cmd, &s.node.LogStore)
	s.log.register(cmd, slog.LevelInfo)
	return cmd
}

func (s *serveCommand) run(cmd *cobra.Command, _ []string) (err error) {
	if s.node.Peers, err = parsePeers(s.peers); err != nil {
		return err
	}
	if err := s.checkMode(cmd); err != nil {
		return err
	}
	if !cmd.Flags().Changed("timeout") {
		s.node.Timeout = 0 // The store's own default allows for a long --election-timeout.
	}
	log := s.log.logger(cmd)
	listener, err := s.listen(log)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	if s.data == "" {
		if s.data, err = storedir.Default(); err != nil {
			return failed(err)
		}
	}
	isNew, err := storedir.Check(cmd.Flags(), s.data, s.cluster)
	if err != nil {
		return failed(err)
	}
	store, err := s.open(listener, log, stop)
	if err != nil {
		return failed(err)
	}
	notice := s.announce(log, store, isNew)
	unshare := func() {}
	if len(s.node.Peers) == 0 {
		unshare = shareddir.Listen(s.data, store, log)
	}
	// Scripts wait for the first line and may then close the pipe, so both lines go in one write.
	fmt.Fprintf(cmd.OutOrStdout(), "onceward is listening on %s, with its data in %s\n%s", listener.Addr(), display.Printable(s.data), notice)
	err = serving.API(ctx, listener, store, s.api, log)
	unshare()
	return failed(errors.Join(err, store.Close()))
}

// checkMode refuses an incomplete set of a cluster's flags. A node that ran alone by mistake would
// grant keys that its cluster has already granted.
func (s *serveCommand) checkMode(cmd *cobra.Command) error {
	if err := notEmpty(cmd.Flags(), "data", "access-file", "tls-cert", "tls-key", "peer-ca", "peer-cert", "peer-key"); err != nil {
		return err
	}
	if cmd.Flags().Changed("peers") {
		if s.node.Name == "" {
			return errors.New("--peers needs --name, to say which of them this node is")
		}
		if len(s.node.Peers) == 0 {
			return errors.New("--peers: must not be empty")
		}
		return nil
	}
	for _, flag := range peerFlags {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s is for a node of a cluster, and needs --peers", flag)
		}
	}
	return nil
}

// listen loads the certificates and the access file, and opens the client port. The peer port is
// only checked here, because raftfsm opens it.
func (s *serveCommand) listen(log *slog.Logger) (net.Listener, error) {
	s.api = server.Options{Insecure: s.port.insecure, Metrics: metrics.NewRegistry()}
	if err := s.securePeerPort(log); err != nil {
		return nil, err
	}
	missing := []string{"--access-file"}
	if s.accessFile != "" {
		grants, err := access.Open(s.accessFile, log)
		if err != nil {
			return nil, fmt.Errorf("--access-file: %w", err)
		}
		s.api.Authenticate, missing = grants.Authenticate, nil
	}
	listener, source, err := s.port.listen(log, missing...)
	if source != nil {
		s.api.Certificates = append(s.api.Certificates, source)
	}
	return listener, err
}

// securePeerPort sets up mutual TLS between nodes, or else checks that the peer port may do without
// it. The client port's certificate is used unless --peer-cert names another.
func (s *serveCommand) securePeerPort(log *slog.Logger) error {
	files := s.peerCert
	if files.Cert == "" && files.Key == "" {
		files.Cert, files.Key = s.port.cert.Cert, s.port.cert.Key
		if files.Cert != "" {
			// Both ports share this certificate, so both must refuse a replacement that the CA has
			// not signed.
			s.port.cert.CA = files.CA
		}
	}
	s.node.Insecure = s.port.insecure
	switch {
	case len(s.node.Peers) == 0:
		return nil
	case s.peerCert == certs.Files{}:
		return s.port.allow("the peer port", cmp.Or(s.node.Listen, s.node.Peers[s.node.Name]), log, "--tls-cert, --tls-key and --peer-ca")
	case files.CA == "" || files.Cert == "":
		return errors.New("TLS between nodes takes --peer-ca, and --tls-cert or --peer-cert with its key")
	}
	source, err := certs.Load(files, log)
	if err != nil {
		return fmt.Errorf("TLS between nodes: %w", err)
	}
	s.node.TLS, s.api.Certificates = source.Config, append(s.api.Certificates, source)
	return nil
}

// announce logs the store's id, which is what --cluster takes. A new node of a cluster has no id
// yet, and logs it when it joins. For a new store or node, announce also returns a notice to print,
// because the log level may hide the warning.
func (s *serveCommand) announce(log *slog.Logger, store *api.Store, isNew bool) (notice string) {
	log = log.With("data", display.AbsPath(s.data))
	id := store.Admin().Identity().Cluster
	switch {
	case !isNew:
		log.Info("opened the store", "cluster", id)
		return ""
	case len(s.node.Peers) == 0:
		log.Warn(storedir.NewStoreNotice, "cluster", id)
		return storedir.NewStoreNotice + "\n"
	case s.node.NoBootstrap: // No empty store can come of it, so there is nothing to warn of.
		log.Info("this node is new and empty, and waits to join its peers' store")
		return ""
	default:
		log.Warn(storedir.NewNodeNotice)
		return storedir.NewNodeNotice + "\n"
	}
}

func (s *serveCommand) open(listener net.Listener, log *slog.Logger, onFailure func(error)) (*api.Store, error) {
	if len(s.node.Peers) == 0 {
		return engine.Open(s.data, engine.Options{
			Timeout: s.node.Timeout, MinFreeBytes: s.node.MinFreeBytes, Metrics: s.api.Metrics, Logger: log, OnFailure: onFailure,
		})
	}
	s.node.ClientAddress = listener.Addr().String()
	// Other machines cannot dial 0.0.0.0, so advertise the host of the peer port instead.
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
		peerHost, _, _ := net.SplitHostPort(s.node.Peers[s.node.Name])
		s.node.ClientAddress = net.JoinHostPort(peerHost, strconv.Itoa(addr.Port))
	}
	s.node.Metrics, s.node.Logger, s.node.OnFailure = s.api.Metrics, log, onFailure
	s.node.Env = nodeEnv(s.data)
	return raftfsm.Open(s.data, s.node)
}

// nodeEnv returns the computer of the node in dir. The build that jepsen-lite makes replaces it.
var nodeEnv = func(string) *env.Env { return env.System() }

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
