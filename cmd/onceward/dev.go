package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/cmd/onceward/internal/storedir"
	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/raftfsm"
)

type devCommand struct {
	data     string
	port     portFlags
	logStore raftfsm.LogStore
	log      logFlags
}

// devNode is one of the three nodes, with its client port and its peer port.
type devNode struct {
	name         string
	client, peer net.Listener
}

func clientAddresses(nodes []devNode) (addrs []string) {
	for _, node := range nodes {
		addrs = append(addrs, node.client.Addr().String())
	}
	return addrs
}

func newDev() *cobra.Command {
	var d devCommand
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster in one process, to try things",
		Long: `Run a three-node cluster in one process, to try things.

The nodes listen on the port of --listen and on the next two, and reach each other over loopback.
Their data is deleted on exit, unless you give --data. The command also prints a link to their console.`,
		Args: cobra.NoArgs,
		RunE: d.run,
	}
	flags := cmd.Flags()
	dirVar(cmd, &d.data, "keep the data in `DIR`")
	flags.StringVar(&d.port.address, "listen", defaultAddress, "the first node's `HOST:PORT`; with port 0, each node picks a free port")
	flags.BoolVar(&d.port.insecure, "insecure", false, "serve other users and other machines, with no TLS and no access tokens")
	logStoreVar(cmd, &d.logStore)
	d.log.register(cmd, slog.LevelWarn)
	return cmd
}

func (d *devCommand) run(cmd *cobra.Command, _ []string) error {
	log := d.log.logger(cmd)
	if err := address.Check(d.port.address); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if d.port.allow("--listen", d.port.address, log, "TLS", "access tokens") != nil {
		return errors.New("--listen is beyond loopback, and dev has no TLS and no access tokens; use serve, or give --insecure")
	}
	nodes, err := d.bind()
	if err != nil {
		return err
	}
	dir, isNew := d.data, false
	switch {
	case dir == "":
		dir, err = os.MkdirTemp("", "onceward-dev-")
		defer os.RemoveAll(dir)
	case datadir.Exists(dir):
		err = fmt.Errorf("%s holds the store of a single node; give dev a directory of its own", dir)
	default:
		isNew, err = storedir.Check(cmd.Flags(), filepath.Join(dir, nodes[0].name), "")
	}
	if err != nil {
		return failed(err)
	}
	if isNew {
		log.Warn(storedir.NewStoreNotice, "data", display.AbsPath(dir))
	}
	return failed(withConsoleOf(&storeFlags{addrs: clientAddresses(nodes)}, anyLocalPort, log, func(link string) error {
		return d.serve(cmd.Context(), nodes, dir, log, func() { d.printReady(cmd.OutOrStdout(), nodes, dir, link, isNew) })
	}))
}

// serve runs the nodes until ctx ends or one of them fails. It calls ready once all can answer.
func (d *devCommand) serve(ctx context.Context, nodes []devNode, dir string, log *slog.Logger, ready func()) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	peers := map[string]string{}
	for _, node := range nodes {
		peers[node.name] = node.peer.Addr().String()
	}
	var stores []*api.Store
	var running sync.WaitGroup
	errs := make([]error, len(nodes))
	for i, node := range nodes {
		log := log.With("node", node.name)
		opts := server.Options{Insecure: d.port.insecure, Metrics: metrics.NewRegistry()}
		var store *api.Store
		store, err = raftfsm.Open(filepath.Join(dir, node.name), raftfsm.Options{
			Name: node.name, Peers: peers, Listener: node.peer, ClientAddress: node.client.Addr().String(),
			LogStore: d.logStore, Metrics: opts.Metrics, Logger: log, OnFailure: stop,
		})
		if err != nil {
			break
		}
		stores = append(stores, store)
		running.Go(func() { errs[i] = errors.Join(serving.API(ctx, node.client, store, opts, log), store.Close()) })
	}
	for _, store := range stores {
		if err == nil {
			err = store.Admin().Ready(ctx)
		}
	}
	if err == nil {
		ready()
	} else {
		stop(err)
	}
	running.Wait()
	return errors.Join(err, errors.Join(errs...))
}

// bind opens all six ports. It closes none after an error, because the process then exits.
func (d *devCommand) bind() ([]devNode, error) {
	nodes := []devNode{{name: "n1"}, {name: "n2"}, {name: "n3"}}
	address := strings.TrimSpace(d.port.address)
	for i := range nodes {
		var err error
		if nodes[i].client, err = listen(address); err != nil {
			return nil, err
		}
		if nodes[i].peer, err = listen("127.0.0.1:0"); err != nil {
			return nil, err
		}
		host, portText, _ := net.SplitHostPort(address)
		if port, _ := strconv.Atoi(portText); port != 0 {
			address = net.JoinHostPort(host, strconv.Itoa(port+1))
		}
	}
	return nodes, nil
}

func (d *devCommand) printReady(w io.Writer, nodes []devNode, dir, link string, isNew bool) {
	fate := "deleted on exit"
	if d.data != "" {
		fate = "kept"
	}
	var notice string
	if isNew {
		notice = storedir.NewStoreNotice + "\n"
	}
	fmt.Fprintf(w, "Three nodes are ready. Their data is in %s, and is %s.\n%s\n", display.Printable(dir), fate, notice)
	addrs := clientAddresses(nodes)
	for _, node := range nodes {
		fmt.Fprintf(w, "  %s  %s\n", node.name, node.client.Addr())
	}
	fmt.Fprintf(w, `
Try, in another terminal:

  onceward claim pay-7 --addr %s
  curl %s/v1/claim -d '{"key":"pay-8"}'

Watch them at %s

Ctrl-C stops them.
`, strings.Join(addrs, ","), addrs[0], link)
}
