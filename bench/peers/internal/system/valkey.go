package system

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/valkey-io/valkey-go"
)

var (
	valkeyVersion = regexp.MustCompile(`v=((\d+)\.(\d+)\S*)`)

	// valkeyDurability holds the settings that make writes durable. They are passed to the server,
	// and read back once it runs.
	valkeyDurability = map[string]string{"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
)

func prepareValkey(ctx context.Context, _ *Workspace) (starter, error) {
	program, err := exec.LookPath("valkey-server")
	if err != nil {
		return nil, unavailable("valkey-server is not on PATH")
	}
	banner, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", program, err)
	}
	match := valkeyVersion.FindStringSubmatch(string(banner))
	if match == nil {
		return nil, fmt.Errorf("%s --version: no version in %q", program, banner)
	}
	major, _ := strconv.Atoi(match[2])
	minor, _ := strconv.Atoi(match[3])
	if slices.Compare([]int{major, minor}, []int{8, 1}) < 0 {
		return nil, unavailable("valkey-server is %s, and SET IFEQ needs 8.1", match[1])
	}
	return func(ctx context.Context, in *Instance) error {
		in.Version = match[1]
		return startValkey(ctx, in, program)
	}, nil
}

func startValkey(ctx context.Context, in *Instance, program string) error {
	addrs, err := in.reserve(1)
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(addrs[0])
	if err != nil {
		return err
	}
	// The append-only file has every write, so snapshots would only cost time.
	args := []string{"--bind", host, "--port", port, "--save", ""}
	for name, value := range valkeyDurability {
		args = append(args, "--"+name, value)
	}
	if err := in.spawn("valkey", command(program, args...), syscall.SIGKILL); err != nil {
		return err
	}
	var store valkeyStore
	if store.client, err = dialValkey(ctx, in, addrs); err != nil {
		return err
	}
	if store.loader, err = dialValkey(ctx, in, addrs); err != nil {
		return err
	}
	in.Store = store
	in.dial = func() (Store, error) {
		other, err := dialValkey(ctx, in, addrs)
		return valkeyStore{other, store.loader}, err
	}
	return checkValkey(ctx, store.client)
}

func dialValkey(ctx context.Context, in *Instance, addrs []string) (client valkey.Client, err error) {
	err = in.await(ctx, func(context.Context) (err error) {
		client, err = valkey.NewClient(valkey.ClientOption{InitAddress: addrs, DisableCache: true, DisableRetry: true})
		return err
	})
	if err == nil {
		in.onClose(func() error { client.Close(); return nil })
	}
	return client, err
}

func checkValkey(ctx context.Context, client valkey.Client) error {
	return checkSettings(valkeyDurability, func(name string) (string, error) {
		settings, err := client.Do(ctx, client.B().ConfigGet().Parameter(name).Build()).AsStrMap()
		return settings[name], err
	})
}

// valkeyStore keeps a random token in the value of a claimed key.
//
// A valkey-go client is fastest for a lone caller until it sees concurrent calls, or a call that
// can be cancelled. From then on it always pipelines (valkey-go v1.0.80, pipe.go:1172 to 1187). So
// the preload has a client of its own, and calls cannot be cancelled and rely on the client's
// timeouts.
type valkeyStore struct{ client, loader valkey.Client }

func (s valkeyStore) Claim(ctx context.Context, key string) (Token, error) {
	token := Token(rand.Uint64())
	return token, valkeySet(ctx, s.client, s.client.B().Set().Key(key).Value(heldBy(token)).Nx().Px(ttl).Build())
}

func (s valkeyStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	return valkeySet(ctx, s.client, s.client.B().Set().Key(key).Value(valkey.BinaryString(result)).Ifeq(heldBy(token)).Px(ttl).Build())
}

func (s valkeyStore) Mark(ctx context.Context, key string, result []byte) error {
	return valkeySet(ctx, s.loader, s.loader.B().Set().Key(key).Value(valkey.BinaryString(result)).Nx().Px(ttl).Build())
}

func (s valkeyStore) Lookup(ctx context.Context, key string) ([]byte, error) {
	result, err := s.client.Do(context.WithoutCancel(ctx), s.client.B().Get().Key(key).Build()).AsBytes()
	if valkey.IsValkeyNil(err) {
		return nil, errAbsent
	}
	return result, err
}

func valkeySet(ctx context.Context, client valkey.Client, set valkey.Completed) error {
	err := client.Do(context.WithoutCancel(ctx), set).Error()
	if valkey.IsValkeyNil(err) {
		return errRefused
	}
	return err
}

func heldBy(token Token) string { return pending + strconv.FormatUint(uint64(token), 16) }
