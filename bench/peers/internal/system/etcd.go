package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/harness/launch"
)

// serveEtcd runs an etcd server. It does exactly what etcd's own main function does.
func serveEtcd() { etcdmain.Main(os.Args) }

func startEtcd(ctx context.Context, in *Instance) error {
	addrs, err := in.reserve(2 * replicas)
	if err != nil {
		return err
	}
	clients, peers := addrs[:replicas], addrs[replicas:]
	advertised, err := in.delayed(peers)
	if err != nil {
		return err
	}
	var members []string
	for i, peer := range advertised {
		members = append(members, launch.NodeName(i)+"=http://"+peer)
	}
	for i := range replicas {
		name := launch.NodeName(i)
		err := in.spawnSelf(Etcd, name,
			"--name", name, "--data-dir", name, "--initial-cluster", strings.Join(members, ","),
			"--listen-client-urls", "http://"+clients[i], "--advertise-client-urls", "http://"+clients[i],
			"--listen-peer-urls", "http://"+peers[i], "--initial-advertise-peer-urls", "http://"+advertised[i],
			"--log-level", "error") // otherwise etcd spends time logging each slow request
		if err != nil {
			return err
		}
	}
	client, err := dialEtcdLeader(ctx, in, clients)
	if err != nil {
		return err
	}
	lease, err := client.Grant(ctx, int64(ttl.Seconds()))
	if err != nil {
		return fmt.Errorf("grant a lease: %w", err)
	}
	in.Store = etcdStore{client, clientv3.WithLease(lease.ID)}
	in.dial = func() (Store, error) {
		other, err := dialEtcd(in, client.Endpoints()[0])
		return etcdStore{other, clientv3.WithLease(lease.ID)}, err
	}
	return checkEtcd(ctx, client, clients)
}

// dialEtcdLeader connects to the leader. onceward's client does the same, so neither system pays
// for a hop through a follower.
func dialEtcdLeader(ctx context.Context, in *Instance, addrs []string) (*clientv3.Client, error) {
	var leader string
	err := in.await(ctx, func(ctx context.Context) error {
		for _, addr := range addrs {
			if _, err := fetch(ctx, addr, "/health"); err != nil {
				return err
			}
			metrics, err := fetch(ctx, addr, "/metrics")
			if err != nil {
				return err
			}
			if etcdLeads.Match(metrics) {
				leader = addr
			}
		}
		if leader == "" {
			return errors.New("no leader")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	client, err := dialEtcd(in, leader)
	if err != nil {
		return nil, err
	}
	status, err := client.Status(ctx, leader)
	if err != nil {
		return nil, fmt.Errorf("ask for the status: %w", err)
	}
	in.Version = status.Version
	return client, nil
}

func dialEtcd(in *Instance, addr string) (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	if err == nil {
		in.own(client)
	}
	return client, err
}

var (
	etcdLeads = regexp.MustCompile(`(?m)^etcd_server_is_leader 1$`)

	// etcd does not show its settings, so this looks for evidence: it counts only the syncs that it
	// really makes.
	etcdHasSynced = regexp.MustCompile(`(?m)^etcd_disk_wal_fsync_duration_seconds_count [1-9]`)
)

// checkEtcd checks that there are three voters, and that each syncs its log.
func checkEtcd(ctx context.Context, client *clientv3.Client, addrs []string) error {
	list, err := client.MemberList(ctx)
	if err != nil {
		return fmt.Errorf("list the members: %w", err)
	}
	voters := 0
	for _, member := range list.Members {
		if !member.IsLearner {
			voters++
		}
	}
	if voters != replicas {
		return fmt.Errorf("%d members vote, not %d", voters, replicas)
	}
	for _, addr := range addrs {
		metrics, err := fetch(ctx, addr, "/metrics")
		if err != nil {
			return err
		}
		if !etcdHasSynced.Match(metrics) {
			return fmt.Errorf("the member at %s does not sync its log", addr)
		}
	}
	return nil
}

// etcdStore uses a key's revision as its token. All keys share one lease, which gives them a TTL
// without a second write for each.
type etcdStore struct {
	kv    clientv3.KV
	lease clientv3.OpOption
}

func (s etcdStore) Claim(ctx context.Context, key string) (Token, error) {
	return s.create(ctx, key, pending)
}

func (s etcdStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	_, err := s.putIf(ctx, clientv3.Compare(clientv3.ModRevision(key), "=", int64(token)), key, string(result))
	return err
}

func (s etcdStore) Mark(ctx context.Context, key string, result []byte) error {
	_, err := s.create(ctx, key, string(result))
	return err
}

func (s etcdStore) Lookup(ctx context.Context, key string) ([]byte, error) {
	reply, err := s.kv.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(reply.Kvs) == 0 {
		return nil, errAbsent
	}
	return reply.Kvs[0].Value, nil
}

func (s etcdStore) create(ctx context.Context, key, value string) (Token, error) {
	return s.putIf(ctx, clientv3.Compare(clientv3.CreateRevision(key), "=", 0), key, value)
}

func (s etcdStore) putIf(ctx context.Context, condition clientv3.Cmp, key, value string) (Token, error) {
	reply, err := s.kv.Txn(ctx).If(condition).Then(clientv3.OpPut(key, value, s.lease)).Commit()
	if err != nil {
		return 0, err
	}
	if !reply.Succeeded {
		return 0, errRefused
	}
	return Token(reply.Header.Revision), nil
}
