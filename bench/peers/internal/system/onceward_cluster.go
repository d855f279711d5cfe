package system

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/harness/launch"
)

var boltLog = []string{"--log-store", "bolt"}

// A dialer connects to a running onceward cluster, and sets the Instance's Store.
type dialer func(in *Instance, addrs []string, leader string) error

func dialGo(in *Instance, addrs []string, _ string) error {
	return in.connect(func() (Store, error) {
		store, err := client.Dial(addrs, client.Options{})
		if err != nil {
			return nil, err
		}
		in.own(store)
		return oncewardStore{store.Do}, nil
	})
}

func prepareOnceward(dial dialer, flags ...string) preparer {
	return func(ctx context.Context, w *Workspace) (starter, error) {
		if w.onceward == "" {
			binary := filepath.Join(w.dir, "onceward")
			// Do not cancel the build, since that would leave its compilers and their files behind.
			if err := launch.Build(context.WithoutCancel(ctx), binary, "-buildvcs=false"); err != nil {
				return nil, err
			}
			w.onceward = binary
		}
		version := revision(ctx)
		return func(ctx context.Context, in *Instance) error {
			in.Version = version
			return startOnceward(ctx, in, launch.Config{Binary: w.onceward, Dir: in.dir, Flags: flags}, dial)
		}, nil
	}
}

func startOnceward(ctx context.Context, in *Instance, config launch.Config, dial dialer) error {
	cluster, err := launch.NewCluster(config)
	if err != nil {
		return err
	}
	in.own(cluster)
	var peers []string
	for _, node := range cluster.Nodes {
		peers = append(peers, node.PeerAddr)
	}
	if peers, err = in.delayed(peers); err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		node.Peers, node.Flags = launch.PeerList(peers), slices.Concat(node.Flags, []string{"--peer-listen", node.PeerAddr})
	}
	if err := cluster.Start(ctx); err != nil {
		return err
	}
	// Check only the number of voters. Syncing needs no check, because it cannot be turned off.
	for _, node := range cluster.Nodes {
		status, err := node.Status(ctx)
		if err != nil {
			return fmt.Errorf("ask %s for its status: %w", node.Name, err)
		}
		voters := slices.DeleteFunc(status.Members, func(m api.Member) bool { return !m.Voter })
		if len(voters) != replicas {
			return fmt.Errorf("%s knows of %d members that vote, not %d", node.Name, len(voters), replicas)
		}
	}
	leader, err := cluster.Leader(ctx)
	if err != nil {
		return err
	}
	return dial(in, cluster.Addrs, leader.Addr)
}

// revision returns the commit that is checked out. It asks git, because `go run` does not record
// the commit in the program.
func revision(ctx context.Context) string {
	output, err := exec.CommandContext(ctx, "git", "--no-optional-locks", "describe", "--always", "--dirty").Output()
	if err != nil {
		return "unknown"
	}
	return strings.TrimSpace(string(output))
}
