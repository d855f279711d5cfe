package system

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

// serverVariable is an environment variable that makes this program run as the server that it
// names. etcd and NATS are compiled in, so that nobody has to install them.
const serverVariable = "ONCEWARD_PEERS_SERVER"

// ServeIfAsked runs an etcd or a NATS server if this process was started to be one, and then never
// returns. Call it first in main, and in TestMain.
func ServeIfAsked() {
	switch Name(os.Getenv(serverVariable)) {
	case Etcd:
		serveEtcd()
	case NATS:
		if err := serveNATS(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		return
	}
	os.Exit(0)
}

// spawnSelf starts this program again, as a server.
func (in *Instance) spawnSelf(server Name, node string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := command(self, args...)
	cmd.Env = append(cmd.Env, serverVariable+"="+string(server))
	return in.spawn(node, cmd, syscall.SIGKILL)
}

// spawn starts a server that Close will end with killSignal.
func (in *Instance) spawn(node string, cmd *exec.Cmd, killSignal syscall.Signal) error {
	cmd.Dir = in.dir
	p, err := launch.Start(cmd, launch.Options{Name: node, Log: filepath.Join(in.dir, node+".log"), KillSignal: killSignal})
	if err != nil {
		return err
	}
	in.servers = append(in.servers, p)
	in.own(p)
	return nil
}

// await calls probe until it succeeds, or until one of the servers has crashed.
func (in *Instance) await(ctx context.Context, probe func(context.Context) error) error {
	const interval, probeTimeout = 50 * time.Millisecond, 2 * time.Second
	return launch.Await(ctx, "the system to be ready", in.servers, interval, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return probe(ctx)
	})
}

// command leaves out the environment variables that would silently change the set-up of etcd or
// PostgreSQL.
func command(program string, args ...string) *exec.Cmd {
	return launch.Command([]string{"ETCD_", "PG"}, program, args...)
}

// fetch reads a server's monitoring page.
func fetch(ctx context.Context, addr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", request.URL, response.Status)
	}
	return io.ReadAll(response.Body)
}
