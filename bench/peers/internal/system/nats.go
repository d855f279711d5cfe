package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/harness/launch"
)

const (
	natsBucket = "claims"
	natsStream = "KV_" + natsBucket

	natsConfig = `server_name: %[1]s
listen: %[2]q
http: %[3]q
jetstream { store_dir: %[1]q, sync_interval: always }
cluster { name: peers, listen: %[4]q, advertise: %[6]q, routes: [%[5]s] }
`

	// natsRetryTimeout bounds the time spent on retrying one update.
	natsRetryTimeout = 5 * time.Second
)

// serveNATS runs a NATS server. The program's one argument is the configuration file.
func serveNATS() error {
	options, err := server.ProcessConfigFile(os.Args[1])
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	if err := server.Run(s); err != nil {
		return err
	}
	s.WaitForShutdown()
	return nil
}

func startNATS(ctx context.Context, in *Instance) error {
	addrs, err := in.reserve(3 * replicas)
	if err != nil {
		return err
	}
	clients, monitors, peers := addrs[:replicas], addrs[replicas:2*replicas], addrs[2*replicas:]
	advertised, err := in.delayed(peers)
	if err != nil {
		return err
	}
	routes := `"nats://` + strings.Join(advertised, `", "nats://`) + `"`
	for i := range replicas {
		name := launch.NodeName(i)
		file := filepath.Join(in.dir, name+".conf")
		if err := os.WriteFile(file, fmt.Appendf(nil, natsConfig, name, clients[i], monitors[i], peers[i], routes, advertised[i]), 0o600); err != nil {
			return err
		}
		if err := in.spawnSelf(NATS, name, file); err != nil {
			return err
		}
	}
	var stream *jetstream.StreamInfo
	err = in.await(ctx, func(ctx context.Context) (err error) {
		for _, monitor := range monitors {
			if _, err := fetch(ctx, monitor, "/healthz"); err != nil {
				return err
			}
		}
		stream, err = createNATSBucket(ctx, clients[0])
		return err
	})
	if err != nil {
		return err
	}
	if err := checkNATS(ctx, stream, monitors); err != nil {
		return err
	}
	for i, addr := range clients {
		if launch.NodeName(i) == stream.Cluster.Leader {
			return in.connect(func() (Store, error) { return dialNATS(ctx, in, addr) })
		}
	}
	return fmt.Errorf("the bucket's leader, %q, is none of the servers", stream.Cluster.Leader)
}

// createNATSBucket creates the bucket, and fails unless all its replicas follow a leader. It is
// safe to call again after a failure.
func createNATSBucket(ctx context.Context, addr string) (*jetstream.StreamInfo, error) {
	conn, err := nats.Connect(addr, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	bucket := jetstream.KeyValueConfig{Bucket: natsBucket, Replicas: replicas, Storage: jetstream.FileStorage, TTL: ttl}
	if _, err := js.CreateOrUpdateKeyValue(ctx, bucket); err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, natsStream)
	if err != nil {
		return nil, err
	}
	// Turn off direct gets. Any replica may answer one, possibly with a stale value, whereas the
	// other systems' lookups are linearizable.
	config := stream.CachedInfo().Config
	config.AllowDirect = false
	if stream, err = js.UpdateStream(ctx, config); err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	behind := func(peer *jetstream.PeerInfo) bool { return !peer.Current }
	if info.Cluster == nil || info.Cluster.Leader == "" || slices.ContainsFunc(info.Cluster.Replicas, behind) {
		return nil, errors.New("the bucket's replicas have not all joined a leader")
	}
	return info, nil
}

// checkNATS checks the bucket's settings, and that each server syncs every write.
func checkNATS(ctx context.Context, stream *jetstream.StreamInfo, monitors []string) error {
	switch copies := 1 + len(stream.Cluster.Replicas); {
	case copies != replicas:
		return fmt.Errorf("the bucket has %d replicas, not %d", copies, replicas)
	case stream.Config.Storage != jetstream.FileStorage:
		return fmt.Errorf("the bucket's storage is %s", stream.Config.Storage)
	case stream.Config.AllowDirect:
		return errors.New("the bucket allows direct gets")
	}
	for _, monitor := range monitors {
		page, err := fetch(ctx, monitor, "/jsz")
		if err != nil {
			return err
		}
		var state server.JSInfo
		if err := json.Unmarshal(page, &state); err != nil {
			return fmt.Errorf("read /jsz: %w", err)
		}
		if !state.Config.SyncAlways {
			return fmt.Errorf("the server at %s does not sync every write", monitor)
		}
	}
	return nil
}

func dialNATS(ctx context.Context, in *Instance, leader string) (Store, error) {
	conn, err := nats.Connect(leader, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	in.onClose(func() error { conn.Close(); return nil })
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	kv, err := js.KeyValue(ctx, natsBucket)
	in.Version = conn.ConnectedServerVersion()
	return natsStore{kv}, err
}

// natsStore uses a key's revision as its token.
type natsStore struct{ kv jetstream.KeyValue }

func (s natsStore) Claim(ctx context.Context, key string) (Token, error) {
	return s.create(ctx, key, []byte(pending))
}

// Commit retries after error 10164. The leader returns that error, without comparing revisions,
// while it still counts the key's last write as in flight, which can be after it has acknowledged
// that write (nats-server v2.15.3, server/jetstream_batching.go:782).
func (s natsStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	for began := time.Now(); ; {
		_, err := s.kv.Update(ctx, key, result, uint64(token))
		refusal, ok := errors.AsType[*jetstream.APIError](err)
		switch {
		case ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence:
			return errRefused
		case ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant && time.Since(began) < natsRetryTimeout:
		default:
			return err
		}
	}
}

func (s natsStore) Mark(ctx context.Context, key string, result []byte) error {
	_, err := s.create(ctx, key, result)
	return err
}

func (s natsStore) Lookup(ctx context.Context, key string) ([]byte, error) {
	entry, err := s.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, errAbsent
	}
	if err != nil {
		return nil, err
	}
	return entry.Value(), nil
}

func (s natsStore) create(ctx context.Context, key string, value []byte) (Token, error) {
	revision, err := s.kv.Create(ctx, key, value)
	if errors.Is(err, jetstream.ErrKeyExists) {
		return 0, errRefused
	}
	return Token(revision), err
}
